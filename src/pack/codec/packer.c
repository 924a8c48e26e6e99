#include <stdlib.h>

#include "pack/codec/block.h"
#include "pack/codec/pipeline.h"
#include "pack/codec/scanner.h"

#define USUAL_THREAD_LIMIT 8

/* A block on its way: being filled, compressed or written. */
struct slot {
    uint8_t *input;
    struct plan plan;
    struct block_source source;
    struct column packed;
    bool is_encoded;
};

struct packer {
    struct packer_options options;
    struct scanner *scanner;
    struct pipeline *pipeline;
    _Atomic enum pack_status status;
    uint64_t packed_size;

    /* Of the block being filled. */
    uint64_t job, offset;
    size_t filled, planned;

    struct block_encoder encoders[PACK_MAX_THREADS];
    struct slot slots[PACK_MAX_THREADS + 1];
};

static unsigned slot_count(const struct packer *packer)
{
    return packer->options.threads + 1;
}

static struct slot *slot_of(struct packer *packer, uint64_t job)
{
    return &packer->slots[job % slot_count(packer)];
}

static void send(struct packer *packer, const uint8_t *data, size_t size)
{
    if (!packer->status && !packer->options.write(packer->options.context, data, size))
        packer->status = PACK_IO_FAILED;
    packer->packed_size += size;
}

static void send_after_header(struct packer *packer, const uint8_t *data, size_t size)
{
    if (!packer->packed_size) {
        uint8_t header[PACK_HEADER_SIZE];
        pack_header_store(header);
        send(packer, header, sizeof(header));
    }
    send(packer, data, size);
}

static void encode_slot(void *context, unsigned worker, uint64_t job)
{
    struct packer *packer = context;
    struct slot *slot = slot_of(packer, job);
    slot->is_encoded = block_encode(&packer->encoders[worker], &slot->source, &slot->packed);
}

static void write_slot(void *context, uint64_t job)
{
    struct packer *packer = context;
    struct slot *slot = slot_of(packer, job);
    if (slot->is_encoded)
        send_after_header(packer, slot->packed.data, slot->packed.size);
    else if (!packer->status)
        packer->status = PACK_NO_MEMORY;
}

/* Waits for the next slot, and moves the start of an unfinished record into it. */
static bool start_block(struct packer *packer, struct bytes unplanned)
{
    struct slot *slot = slot_of(packer, packer->job);
    if (packer->job >= slot_count(packer))
        pipeline_wait(packer->pipeline, packer->job - slot_count(packer) + 1);
    packer->filled = packer->planned = 0;
    if (!slot->input && !(slot->input = malloc(packer->options.block_size)))
        return false;
    if (unplanned.size)
        memcpy(slot->input, unplanned.data, unplanned.size);
    packer->filled = unplanned.size;
    scanner_start_block(packer->scanner, &slot->plan);
    return true;
}

struct packer *packer_new(const struct packer_options *options)
{
    struct packer *packer = calloc(1, sizeof(*packer));
    if (!packer)
        return NULL;
    size_t block_size = options->block_size ? options->block_size : PACK_DEFAULT_BLOCK_SIZE;
    packer->options = *options;
    packer->options.level = MIN(options->level, PACK_MAX_LEVEL);
    packer->options.threads = pipeline_thread_count(options->threads, USUAL_THREAD_LIMIT);
    packer->options.block_size = MIN(MAX(block_size, PACK_MIN_BLOCK_SIZE), PACK_MAX_BLOCK_SIZE);
    packer->scanner = scanner_new();
    packer->pipeline = pipeline_new(packer->options.threads,
                                    (struct pipeline_steps){encode_slot, write_slot, packer});
    if (packer->scanner && packer->pipeline && start_block(packer, (struct bytes){0}))
        return packer;
    packer_free(packer);
    return NULL;
}

void packer_free(struct packer *packer)
{
    if (!packer)
        return;
    pipeline_free(packer->pipeline);
    scanner_free(packer->scanner);
    for (size_t i = 0; i < ARRAY_SIZE(packer->encoders); i++)
        block_encoder_free(&packer->encoders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(packer->slots); i++) {
        free(packer->slots[i].input);
        column_free(&packer->slots[i].plan.shapes);
        column_free(&packer->slots[i].plan.items);
        column_free(&packer->slots[i].packed);
    }
    free(packer);
}

void packer_learn_events(struct packer *packer, int fd)
{
    scanner_learn_events(packer->scanner, fd);
}

static struct bytes unplanned_input(struct packer *packer)
{
    return (struct bytes){slot_of(packer, packer->job)->input + packer->planned,
                          packer->filled - packer->planned};
}

static void plan_input(struct packer *packer, bool must_advance)
{
    packer->planned += scanner_scan(packer->scanner, unplanned_input(packer), must_advance);
}

static void submit_block(struct packer *packer, bool is_last)
{
    struct slot *slot = slot_of(packer, packer->job);
    slot->source = (struct block_source){
        .original = {slot->input, packer->planned},
        .offset = packer->offset,
        .plan = &slot->plan,
        .level = packer->options.level,
        .is_all_there_is = is_last && !packer->job,
    };
    packer->offset += packer->planned;
    packer->job++;
    pipeline_submit(packer->pipeline);
}

enum pack_status packer_flush(struct packer *packer)
{
    if (packer->status || !packer->planned)
        return packer->status;
    struct bytes unplanned = unplanned_input(packer);
    submit_block(packer, false);
    if (!start_block(packer, unplanned)) {
        /* The blocks so far still reach the output. */
        pipeline_wait(packer->pipeline, packer->job);
        packer->status = PACK_NO_MEMORY;
    }
    return packer->status;
}

enum pack_status packer_reserve(struct packer *packer, uint8_t **room, size_t *size)
{
    if (packer->filled == packer->options.block_size) {
        plan_input(packer, !packer->planned);
        enum pack_status status = packer_flush(packer);
        if (status)
            return status;
    }
    *room = slot_of(packer, packer->job)->input + packer->filled;
    *size = packer->options.block_size - packer->filled;
    return packer->status;
}

enum pack_status packer_commit(struct packer *packer, size_t size)
{
    packer->filled += size;
    plan_input(packer, false);
    return packer->status;
}

enum pack_status packer_write(struct packer *packer, const void *data, size_t size)
{
    enum pack_status status = packer->status;
    uint8_t *room;
    for (size_t done = 0, step; !status && done < size; done += step) {
        if ((status = packer_reserve(packer, &room, &step)))
            break;
        step = MIN(step, size - done);
        memcpy(room, (const uint8_t *)data + done, step);
        status = packer_commit(packer, step);
    }
    return status;
}

enum pack_status packer_finish(struct packer *packer, bool input_is_whole,
                               struct pack_summary *summary)
{
    while (!packer->status && packer->planned < packer->filled)
        plan_input(packer, true);
    if (!packer->status && packer->planned)
        submit_block(packer, true);
    pipeline_wait(packer->pipeline, packer->job);
    uint8_t end_mark[BLOCK_HEADER_SIZE];
    block_header_store(end_mark, &(struct block_header){.original_offset = packer->offset});
    if (input_is_whole)
        send_after_header(packer, end_mark, sizeof(end_mark));
    *summary = (struct pack_summary){packer->offset, packer->packed_size};
    scanner_summarize(packer->scanner, summary);
    return packer->status;
}
