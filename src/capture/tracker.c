#include "capture/tracker.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "capture/lane.h"
#include "capture/loader.h"
#include "capture/opening_index.h"

/* A ring with less room than the largest record may have turned one away. */
#define LARGEST_TRACKING_RECORD (4096 + 128)
#define DELIVERY_WORTH_WAKING (256 << 10)
#define DELIVERY_LIMIT (64 << 20)
#define HISTORY_KEPT NS_PER_SECOND
#define TABLE_POLL_MS 1
/* Smaller buffers are kept, since growing them again and again would fragment the heap. */
#define USUAL_SIZE (256 << 10)
#define SHRINK(vector)                                                                             \
    (!(vector)->count && (vector)->capacity * sizeof(*(vector)->items) > USUAL_SIZE                \
         ? vector_free(vector)                                                                     \
         : (void)0)

struct pending_record {
    uint64_t time;
    size_t position, size;
};

struct tracker {
    struct capture *capture;
    pthread_t thread;
    bool is_started;
    atomic_bool should_stop;
    int wake_fd;
    VECTOR(struct pollfd) watched;

    pthread_mutex_t mutex;
    struct census census;
    uint64_t last_forgetting;
    struct ring_buffer *notice_ring;
    VECTOR(struct notice) notices;
    VECTOR(struct parked_stack) waiting; /* for tables that are being compiled */
    uint64_t oldest_waiting;             /* the earliest of their times, or UINT64_MAX */
    bool has_new_tables;             /* outlasts a failure, or their stacks would wait for ever */
    struct buffer bytes, held_bytes; /* of `pending`; of records too new for this round */
    VECTOR(struct pending_record) pending;
    struct map to_publish; /* a set of pids */
    VECTOR(struct delivery) deliveries;
};

void delivery_free(struct delivery *delivery)
{
    vector_free(&delivery->tracking);
    buffer_free(&delivery->records);
}

static int keep_notice(void *context, void *data, size_t size)
{
    struct tracker *tracker = context;
    (void)size;
    return vector_push(&tracker->notices, *(struct notice *)data) ? 0 : -ENOMEM;
}

static int compare_pending(const void *left, const void *right)
{
    const struct pending_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->position, b->position);
}

/* Sampling events write their throttles here, and a stray sample if they have no program yet. */
static struct usp_error *sort_out(struct tracker *tracker, size_t position, int cpu)
{
    struct cursor all = cursor_over(tracker->bytes.data, tracker->bytes.size);
    for (cursor_seek(&all, position); cursor_left(&all);) {
        struct pending_record pending = {.position = all.position};
        struct perf_event_header header;
        struct cursor body = next_perf_record(&all, &header);
        pending.size = header.size;
        if (header.type == PERF_RECORD_THROTTLE || header.type == PERF_RECORD_UNTHROTTLE) {
            TRY(note_throttle(tracker->capture, header.type, body, cpu));
        } else if (header.type == PERF_RECORD_LOST) {
            cursor_u64(&body);
            TRY(capture_note_loss(tracker->capture, LOSS_TRACKING, NOTE_ANY_EVENT,
                                  capture_now(tracker->capture), cursor_u64(&body)));
        } else if (header.type != PERF_RECORD_SAMPLE) {
            cursor_seek(&body, body.size - sizeof(pending.time));
            pending.time = cursor_u64(&body);
            TRY_ALLOC(vector_push(&tracker->pending, pending));
        }
    }
    return NULL;
}

static uint64_t take_lost_moves(const struct capture *capture)
{
    struct programs *programs = capture->programs;
    return programs ? __atomic_exchange_n(&programs->settings->lost_moves, 0, __ATOMIC_SEQ_CST) : 0;
}

/* Only the tracking records are sorted, and only within a round. */
static struct usp_error *take_tracking(struct tracker *tracker, uint64_t until)
{
    struct buffer held = tracker->held_bytes;
    tracker->held_bytes = tracker->bytes;
    tracker->bytes = held;
    tracker->held_bytes.size = tracker->pending.count = 0;
    TRY(sort_out(tracker, 0, CPU_UNKNOWN));
    uint64_t lost_moves = take_lost_moves(tracker->capture);
    bool may_have_lost = lost_moves > 0;
    if (lost_moves)
        TRY(capture_note_loss(tracker->capture, LOSS_TRACKING, NOTE_ANY_EVENT, until, lost_moves));
    vector_each(rings, &tracker->capture->rings) {
        size_t size = ring_unread(&rings->tracking), position = tracker->bytes.size;
        uint8_t *end = buffer_reserve(&tracker->bytes, size);
        TRY_ALLOC(end);
        ring_take(&rings->tracking, end, size);
        /* What came in during the copy counts too. */
        may_have_lost |=
            size + ring_unread(&rings->tracking) + LARGEST_TRACKING_RECORD > rings->tracking.size;
        tracker->bytes.size += size;
        TRY(sort_out(tracker, position, rings->cpu));
    }
    tracker->census.may_have_lost = may_have_lost;
    vector_sort(&tracker->pending, compare_pending);
    vector_each(record, &tracker->pending) {
        const uint8_t *data = tracker->bytes.data + record->position;
        if (record->time > until)
            buffer_put(&tracker->held_bytes, data, record->size);
        else
            TRY(census_take_record(&tracker->census, cursor_over(data, record->size),
                                   record->time));
    }
    if (may_have_lost)
        TRY(census_suspect_all(&tracker->census));
    return buffer_check(&tracker->held_bytes);
}

static struct usp_error *deliver_record(struct tracker *tracker, const struct record_head *head)
{
    size_t lane = head->cpu % tracker->deliveries.count;
    struct buffer *records = &tracker->deliveries.items[lane].records;
    if (records->size > DELIVERY_LIMIT)
        return capture_note_loss(tracker->capture, LOSS_QUEUE_FULL, head->event, head->time, 1);
    size_t before = records->size;
    buffer_put(records, head, record_size(head));
    if (before / DELIVERY_WORTH_WAKING != records->size / DELIVERY_WORTH_WAKING)
        lane_wake(tracker->capture->lanes.items[lane]);
    return buffer_check(records);
}

static struct usp_error *finish_or_keep(struct tracker *tracker, struct parked_stack stack)
{
    TRY(loader_finish(tracker->census.loader, &stack));
    if (!stack.awaited)
        return deliver_record(tracker, &tracker->capture->programs->finished->head);
    TRY_ALLOC(vector_push(&tracker->waiting, stack));
    tracker->oldest_waiting = MIN(tracker->oldest_waiting, stack.notice.time);
    return NULL;
}

static struct usp_error *take_tables(struct tracker *tracker)
{
    if (tracker->census.loader)
        TRY(loader_take_tables(tracker->census.loader, &tracker->has_new_tables));
    if (!tracker->has_new_tables)
        return NULL;
    tracker->has_new_tables = false;
    /* Those that go on waiting are put back over those that have been looked at. */
    size_t count = tracker->waiting.count;
    tracker->waiting.count = 0;
    tracker->oldest_waiting = UINT64_MAX;
    struct usp_error *error = NULL;
    for (size_t i = 0; i < count; i++)
        error_keep_first(&error, finish_or_keep(tracker, tracker->waiting.items[i]));
    return error;
}

static struct usp_error *take_notice(struct tracker *tracker, const struct notice *notice)
{
    struct census *census = &tracker->census;
    if (notice->kind == NOTICE_MOVED) {
        census_saw_move(census, notice->pid, notice->subject, notice->time);
        map_remove(&tracker->to_publish, notice->pid);
        return NULL;
    }
    struct parked_stack stack = {*notice};
    TRY(census_vouch(census, notice->pid, notice->time, &stack.is_trusted));
    if (stack.is_trusted)
        TRY_ALLOC(map_put(&tracker->to_publish, notice->pid, 1));
    return finish_or_keep(tracker, stack);
}

static struct usp_error *take_notices(struct tracker *tracker, uint64_t until)
{
    size_t held = 0;
    vector_each(notice, &tracker->notices) {
        if (notice->time > until)
            tracker->notices.items[held++] = *notice;
        else
            TRY(take_notice(tracker, notice));
    }
    tracker->notices.count = held;
    if (held)
        eventfd_write(tracker->wake_fd, 1);
    map_each(entry, &tracker->to_publish)
        if (timeline_is_alive(tracker->census.timeline, entry->key))
            TRY(loader_publish(tracker->census.loader, entry->key, until));
    map_clear(&tracker->to_publish);
    return NULL;
}

static struct usp_error *deliver_news(struct tracker *tracker)
{
    tracking_list *news = &tracker->census.news;
    for (size_t lane = 0; news->count && lane < tracker->deliveries.count; lane++) {
        tracking_list *tracking = &tracker->deliveries.items[lane].tracking;
        TRY_ALLOC(vector_reserve(tracking, tracking->count + news->count));
        memcpy(tracking->items + tracking->count, news->items, news->count * sizeof(*news->items));
        tracking->count += news->count;
    }
    news->count = 0;
    return NULL;
}

/*
 * The clock is read first. A process whose code changed before that time has its record in a ring
 * already, so the layouts published with that time are never stale.
 */
static struct usp_error *take_round(struct tracker *tracker)
{
    uint64_t now = capture_now(tracker->capture);
    if (tracker->notice_ring && ring_buffer__consume(tracker->notice_ring) < 0)
        return error_memory();
    TRY(take_tracking(tracker, now));
    TRY(take_tables(tracker));
    TRY(take_notices(tracker, now));
    if (now - tracker->last_forgetting > HISTORY_KEPT) {
        timeline_forget(tracker->census.timeline,
                        MIN(tracker->last_forgetting, tracker->oldest_waiting));
        tracker->last_forgetting = now;
    }
    census_forget_ended(&tracker->census);
    tracker->census.caught_up = now;
    return deliver_news(tracker);
}

/* Until every stack up to `time` is finished. Newer ones are seen to meanwhile. */
static struct usp_error *await_tables(struct tracker *tracker, uint64_t time)
{
    while (tracker->oldest_waiting <= time) {
        poll(&(struct pollfd){tracker->capture->programs->notices, POLLIN}, 1, TABLE_POLL_MS);
        TRY(take_round(tracker));
    }
    return NULL;
}

static struct usp_error *catch_up(struct tracker *tracker)
{
    TRY(take_round(tracker));
    return await_tables(tracker, tracker->census.caught_up);
}

struct usp_error *tracker_with_census(struct tracker *tracker, census_user *use, void *context)
{
    HOLD(&tracker->mutex);
    TRY(catch_up(tracker));
    struct usp_error *error = use ? use(&tracker->census, context) : NULL;
    error_keep_first(&error, deliver_news(tracker));
    return error;
}

struct usp_error *tracker_list(struct tracker *tracker, uint32_t target, member_list *members)
{
    HOLD(&tracker->mutex);
    TRY(catch_up(tracker));
    return census_list(&tracker->census, target, members);
}

struct usp_error *tracker_collect(struct tracker *tracker, unsigned lane, uint64_t time,
                                  struct delivery *delivery)
{
    HOLD(&tracker->mutex);
    if (tracker->census.caught_up < time)
        TRY(take_round(tracker));
    TRY(await_tables(tracker, time));
    struct delivery next = tracker->deliveries.items[lane];
    delivery->tracking.count = delivery->records.size = 0;
    if (delivery->records.capacity > USUAL_SIZE)
        buffer_free(&delivery->records);
    SHRINK(&delivery->tracking);
    tracker->deliveries.items[lane] = *delivery;
    *delivery = next;
    return NULL;
}

struct usp_error *tracker_send(struct tracker *tracker, const struct record_head *head)
{
    HOLD(&tracker->mutex);
    return deliver_record(tracker, head);
}

void tracker_shrink(struct tracker *tracker)
{
    HOLD(&tracker->mutex);
    tracker->pending.count = 0;
    if (tracker->bytes.capacity > USUAL_SIZE)
        buffer_free(&tracker->bytes);
    if (!tracker->held_bytes.size && tracker->held_bytes.capacity > USUAL_SIZE)
        buffer_free(&tracker->held_bytes);
    map_free(&tracker->to_publish);
    SHRINK(&tracker->pending);
    SHRINK(&tracker->notices);
    SHRINK(&tracker->waiting);
    SHRINK(&tracker->census.news);
}

static struct usp_error *take_own_round(struct tracker *tracker)
{
    HOLD(&tracker->mutex);
    return take_round(tracker);
}

static void *track(void *argument)
{
    struct tracker *tracker = argument;
    struct usp_error *error = NULL;
    capture_hurry_thread();
    while (!error && !tracker->should_stop) {
        eventfd_t ignored;
        poll(tracker->watched.items, tracker->watched.count, -1);
        if (tracker->watched.items[0].revents)
            eventfd_read(tracker->wake_fd, &ignored);
        if (!tracker->should_stop)
            error = take_own_round(tracker);
    }
    capture_fail(tracker->capture, error);
    return NULL;
}

static struct usp_error *watch(struct tracker *tracker, int fd)
{
    TRY_ALLOC(vector_push(&tracker->watched, (struct pollfd){fd, POLLIN}));
    return NULL;
}

struct usp_error *tracker_new(struct capture *capture, struct tracker **result)
{
    struct tracker *tracker = *result = calloc(1, sizeof(*tracker));
    TRY_ALLOC(tracker);
    tracker->capture = capture;
    tracker->oldest_waiting = UINT64_MAX;
    pthread_mutex_init(&tracker->mutex, NULL);
    if ((tracker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_system(errno, "cannot make an eventfd");
    TRY(watch(tracker, tracker->wake_fd));
    TRY(census_init(&tracker->census, capture, tracker->wake_fd));
    TRY_ALLOC(vector_resize(&tracker->deliveries, capture->lanes.count));
    vector_each(rings, &capture->rings)
        TRY(watch(tracker, rings->tracking.fd));
    if (capture->programs) {
        tracker->notice_ring =
            ring_buffer__new(capture->programs->notices, keep_notice, tracker, NULL);
        if (!tracker->notice_ring)
            return error_system(errno, "cannot map the ring of parked stacks");
        TRY(watch(tracker, capture->programs->notices));
    }
    TRY(thread_start(&tracker->thread, "usp-tracker", track, tracker));
    tracker->is_started = true;
    return NULL;
}

void tracker_stop(struct tracker *tracker)
{
    if (!tracker || !tracker->is_started)
        return;
    tracker->should_stop = true;
    eventfd_write(tracker->wake_fd, 1);
    pthread_join(tracker->thread, NULL);
    tracker->is_started = false;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    ring_buffer__free(tracker->notice_ring);
    census_free(&tracker->census);
    auto_close(&tracker->wake_fd);
    vector_each(delivery, &tracker->deliveries)
        delivery_free(delivery);
    vector_free(&tracker->deliveries);
    vector_free(&tracker->watched);
    vector_free(&tracker->notices);
    vector_free(&tracker->waiting);
    vector_free(&tracker->pending);
    buffer_free(&tracker->bytes);
    buffer_free(&tracker->held_bytes);
    map_free(&tracker->to_publish);
    free(tracker);
}
