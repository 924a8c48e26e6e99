#include "capture/lane.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/queue.h"
#include "capture/decoder.h"

#define QUEUE_BYTES (64 << 20)
/* Samples of an exiting task come after its EXIT record. */
#define HISTORY_KEPT NS_PER_SECOND

/* The contents of one ring; or nothing, to make the decoder collect or flush. */
struct batch {
    uint64_t time; /* no record in it is newer */
    int cpu;
    bool flushes;
    enum loss_cause loss_cause;
    size_t size;
    uint8_t records[];
};

struct lane {
    struct capture *capture;
    unsigned index;
    struct cpu_rings *rings;
    size_t ring_count;
    struct pollfd *watched; /* the rings, then wake_fd */
    int wake_fd;
    struct queue *queue;
    struct lane_decoder *decoder;
    pthread_t reader, encoder;
    bool has_reader, has_encoder;
    atomic_bool should_stop, should_flush, was_behind;
    enum loss_cause loss_cause;
    sem_t flushed;
};

static void hand_over(struct lane *lane, struct batch *batch)
{
    batch->time = capture_now(lane->capture);
    batch->loss_cause = lane->loss_cause;
    lane->loss_cause = LOSS_RING_FULL;
    if (queue_push(lane->queue, batch, 0))
        return;
    lane->was_behind = true;
    lane->loss_cause = LOSS_QUEUE_FULL;
    if (!queue_push(lane->queue, batch, NO_DEADLINE))
        free(batch);
    lane->was_behind = true;
}

/* Without memory the records stay in their ring, which counts what it then turns away. */
static bool drain(struct lane *lane, struct cpu_rings *rings)
{
    size_t size = ring_unread(&rings->samples);
    if (!size)
        return true;
    struct batch *batch = malloc(sizeof(*batch) + size);
    if (!batch)
        return false;
    *batch = (struct batch){.cpu = rings->cpu, .size = size};
    ring_take(&rings->samples, batch->records, size);
    hand_over(lane, batch);
    return true;
}

static void *read_rings(void *argument)
{
    struct lane *lane = argument;
    capture_hurry_thread();
    while (!lane->should_stop) {
        poll(lane->watched, lane->ring_count + 1, -1);
        eventfd_t wakes = 0;
        if (lane->watched[lane->ring_count].revents)
            eventfd_read(lane->wake_fd, &wakes);
        bool flushes = atomic_exchange(&lane->should_flush, false);
        for (size_t i = 0; i < lane->ring_count; i++)
            if ((flushes || lane->watched[i].revents) && !drain(lane, &lane->rings[i]))
                capture_fail(lane->capture, error_memory());
        struct batch *marker = flushes || wakes ? calloc(1, sizeof(*marker)) : NULL;
        if (marker) {
            marker->flushes = flushes;
            hand_over(lane, marker);
        } else if (flushes) {
            capture_fail(lane->capture, error_memory());
            sem_post(&lane->flushed);
        }
    }
    return NULL;
}

static struct usp_error *encode_batch(struct lane *lane, const struct batch *batch,
                                      struct delivery *delivery, uint64_t *last_flush)
{
    struct capture *capture = lane->capture;
    TRY(tracker_collect(capture->tracker, lane->index, batch->time, delivery));
    TRY(decode_delivery(lane->decoder, delivery));
    TRY(decode_ring(lane->decoder, (struct bytes){batch->records, batch->size}, batch->cpu,
                    batch->loss_cause));
    if (!batch->flushes)
        return NULL;
    /* The rings were drained before the last flush was queued, however long that took. */
    lane_decoder_forget(lane->decoder, *last_flush - MIN(*last_flush, HISTORY_KEPT));
    *last_flush = batch->time;
    return capture->consumer.flush(capture->consumer.context, lane->index);
}

static void *encode(void *argument)
{
    struct lane *lane = argument;
    CLEANUP(delivery_free) struct delivery delivery = {0};
    uint64_t last_flush = 0;
    bool has_failed = false;
    capture_hurry_thread();
    for (struct batch *batch; (batch = queue_pop(lane->queue, NO_DEADLINE)); free(batch)) {
        struct usp_error *error =
            has_failed ? NULL : encode_batch(lane, batch, &delivery, &last_flush);
        has_failed |= error != NULL;
        capture_fail(lane->capture, error);
        if (batch->flushes)
            sem_post(&lane->flushed);
    }
    return NULL;
}

struct usp_error *lane_new(struct capture *capture, unsigned index, size_t first, size_t count,
                           struct lane **result)
{
    struct lane *lane = *result = calloc(1, sizeof(*lane));
    TRY_ALLOC(lane);
    lane->capture = capture;
    lane->index = index;
    lane->rings = capture->rings.items + first;
    lane->ring_count = count;
    sem_init(&lane->flushed, 0, 0);
    if ((lane->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_system(errno, "cannot make an eventfd");
    /* A batch is usually the quarter of a ring that wakes the reader. */
    TRY_ALLOC(lane->queue =
                  queue_new(MAX(QUEUE_BYTES / (lane->rings->samples.size / 4), 2 * count)));
    TRY_ALLOC(lane->decoder = lane_decoder_new(capture, index));
    TRY_ALLOC(lane->watched = calloc(count + 1, sizeof(*lane->watched)));
    for (size_t i = 0; i <= count; i++)
        lane->watched[i] =
            (struct pollfd){i < count ? lane->rings[i].samples.fd : lane->wake_fd, POLLIN};
    return NULL;
}

struct usp_error *lane_start(struct lane *lane)
{
    TRY(thread_start(&lane->encoder, "usp-encoder", encode, lane));
    lane->has_encoder = true;
    TRY(thread_start(&lane->reader, "usp-reader", read_rings, lane));
    lane->has_reader = true;
    return NULL;
}

void lane_stop(struct lane *lane)
{
    if (!lane || !lane->has_encoder)
        return;
    lane->should_stop = true;
    lane_wake(lane);
    if (lane->has_reader)
        pthread_join(lane->reader, NULL);
    queue_close(lane->queue);
    pthread_join(lane->encoder, NULL);
    lane->has_reader = lane->has_encoder = false;
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    auto_close(&lane->wake_fd);
    queue_free(lane->queue);
    lane_decoder_free(lane->decoder);
    free(lane->watched);
    sem_destroy(&lane->flushed);
    free(lane);
}

void lane_wake(struct lane *lane)
{
    eventfd_write(lane->wake_fd, 1);
}

void lane_ask_flush(struct lane *lane)
{
    lane->should_flush = true;
    lane_wake(lane);
}

void lane_await_flush(struct lane *lane)
{
    while (sem_wait(&lane->flushed))
        continue;
}

bool lane_was_behind(struct lane *lane)
{
    return atomic_exchange(&lane->was_behind, false);
}
