#include <stdlib.h>

#include "pack/codec/block.h"
#include "pack/codec/pipeline.h"

#define USUAL_THREAD_LIMIT 4
#define WINDOW_SIZE 65536

/* A block on its way, or a fault or the end waiting for its turn to be reported. */
struct slot {
    enum pack_status status;
    struct block_header header;
    uint64_t pack_offset, original_offset;
    struct column payload, original;
};

enum expecting {
    FIRST_PACK,
    BLOCK,
    NEXT_PACK_OR_END,
    ANY_HEADER, /* after damage */
};

struct unpacker {
    struct unpacker_options options;
    struct pipeline *pipeline;
    uint64_t submitted, delivered;
    /* Nothing is read past a fault or the end until it has been reported. */
    bool is_held;

    enum expecting expecting;
    uint32_t version;
    uint64_t earlier_packs_size, expected_offset;

    bool has_ended, read_failed;
    uint64_t pack_offset; /* of window[start] */
    size_t start, end;
    uint8_t window[WINDOW_SIZE];

    struct block_decoder decoders[PACK_MAX_THREADS];
    struct slot slots[PACK_MAX_THREADS + 1];
};

static unsigned slot_count(const struct unpacker *unpacker)
{
    return unpacker->options.threads + 1;
}

static struct slot *slot_of(struct unpacker *unpacker, uint64_t job)
{
    return &unpacker->slots[job % slot_count(unpacker)];
}

static void decode_slot(void *context, unsigned worker, uint64_t job)
{
    struct unpacker *unpacker = context;
    struct slot *slot = slot_of(unpacker, job);
    if (!slot->status && slot->header.original_size)
        slot->status = block_decode(&unpacker->decoders[worker], &slot->header, slot->payload.data,
                                    &slot->original);
}

struct unpacker *unpacker_new(const struct unpacker_options *options)
{
    struct unpacker *unpacker = calloc(1, sizeof(*unpacker));
    if (!unpacker)
        return NULL;
    unpacker->options = *options;
    unpacker->options.threads = pipeline_thread_count(options->threads, USUAL_THREAD_LIMIT);
    unpacker->pipeline = pipeline_new(unpacker->options.threads,
                                      (struct pipeline_steps){decode_slot, NULL, unpacker});
    if (unpacker->pipeline)
        return unpacker;
    free(unpacker);
    return NULL;
}

void unpacker_free(struct unpacker *unpacker)
{
    if (!unpacker)
        return;
    pipeline_free(unpacker->pipeline);
    for (size_t i = 0; i < ARRAY_SIZE(unpacker->decoders); i++)
        block_decoder_free(&unpacker->decoders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(unpacker->slots); i++) {
        column_free(&unpacker->slots[i].payload);
        column_free(&unpacker->slots[i].original);
    }
    free(unpacker);
}

/* The unread bytes in the window: at least `wanted`, unless the input ends first. */
static struct bytes peek(struct unpacker *unpacker, size_t wanted)
{
    while (unpacker->end - unpacker->start < wanted && !unpacker->has_ended) {
        unpacker->end -= unpacker->start;
        memmove(unpacker->window, unpacker->window + unpacker->start, unpacker->end);
        unpacker->start = 0;
        ssize_t count =
            unpacker->options.read(unpacker->options.context, unpacker->window + unpacker->end,
                                   WINDOW_SIZE - unpacker->end);
        unpacker->has_ended = count <= 0;
        unpacker->read_failed = count < 0;
        unpacker->end += MAX(count, 0);
    }
    return (struct bytes){unpacker->window + unpacker->start, unpacker->end - unpacker->start};
}

static void skip(struct unpacker *unpacker, size_t size)
{
    unpacker->start += size;
    unpacker->pack_offset += size;
}

static enum pack_status lose_track(struct unpacker *unpacker)
{
    unpacker->expecting = ANY_HEADER;
    return PACK_DAMAGED;
}

static enum pack_status read_pack_header(struct unpacker *unpacker)
{
    struct bytes head = peek(unpacker, PACK_HEADER_SIZE);
    bool has_magic = !memcmp(head.data, PACK_MAGIC, MIN(head.size, PACK_MAGIC_SIZE));
    if (head.size < PACK_HEADER_SIZE && has_magic)
        return PACK_CUT;
    if (head.size < PACK_HEADER_SIZE || !pack_header_load(head.data, &unpacker->version)) {
        /* The checksum tells a spoilt magic from another kind of file. */
        uint8_t sound[PACK_HEADER_SIZE];
        pack_header_store(sound);
        bool was_a_pack =
            has_magic || (head.size >= PACK_HEADER_SIZE &&
                          !memcmp(head.data + PACK_MAGIC_SIZE, sound + PACK_MAGIC_SIZE,
                                  PACK_HEADER_SIZE - PACK_MAGIC_SIZE));
        if (unpacker->expecting == FIRST_PACK && !was_a_pack)
            return PACK_NOT_A_PACK;
        return lose_track(unpacker);
    }
    if (unpacker->version != PACK_VERSION)
        return PACK_NEW_VERSION;
    skip(unpacker, PACK_HEADER_SIZE);
    unpacker->earlier_packs_size += unpacker->expected_offset;
    unpacker->expected_offset = 0;
    unpacker->expecting = BLOCK;
    return PACK_OK;
}

static enum pack_status find_header(struct unpacker *unpacker)
{
    for (;; skip(unpacker, 1)) {
        struct bytes ahead = peek(unpacker, BLOCK_HEADER_SIZE);
        struct block_header header;
        uint32_t version;
        if (ahead.size < BLOCK_HEADER_SIZE) {
            skip(unpacker, ahead.size);
            unpacker->expecting = NEXT_PACK_OR_END;
            return PACK_OK;
        }
        if (pack_header_load(ahead.data, &version))
            return read_pack_header(unpacker);
        if (block_header_load(ahead.data, &header) &&
            header.original_offset >= unpacker->expected_offset) {
            unpacker->expected_offset = header.original_offset;
            unpacker->expecting = BLOCK;
            return PACK_OK;
        }
    }
}

/* The buffer grows with what has arrived, not with what the header promises. */
static enum pack_status read_payload(struct unpacker *unpacker, struct column *payload, size_t size)
{
    for (payload->size = 0; payload->size < size;) {
        struct bytes ahead = peek(unpacker, 1);
        size_t step = MIN(ahead.size, size - payload->size);
        if (!step)
            return PACK_CUT;
        column_put(payload, ahead.data, step);
        if (payload->failed)
            return PACK_NO_MEMORY;
        skip(unpacker, step);
    }
    return PACK_OK;
}

static enum pack_status read_block(struct unpacker *unpacker, struct slot *slot)
{
    struct bytes ahead = peek(unpacker, BLOCK_HEADER_SIZE);
    struct block_header header;
    if (ahead.size < BLOCK_HEADER_SIZE)
        return PACK_CUT;
    if (!block_header_load(ahead.data, &header) ||
        header.original_offset != unpacker->expected_offset)
        return lose_track(unpacker);
    skip(unpacker, BLOCK_HEADER_SIZE);
    unpacker->expected_offset += header.original_size;
    if (!header.original_size)
        unpacker->expecting = NEXT_PACK_OR_END;
    slot->header = header;
    return read_payload(unpacker, &slot->payload, header.payload_size);
}

/* Reads up to the next block or fault. At the end, the slot's header is left empty. */
static enum pack_status fill_slot(struct unpacker *unpacker, struct slot *slot)
{
    enum pack_status status = PACK_OK;
    slot->header = (struct block_header){0};
    while (!status && !slot->header.original_size) {
        slot->pack_offset = unpacker->pack_offset;
        slot->original_offset = unpacker->earlier_packs_size + unpacker->expected_offset;
        if (unpacker->expecting == BLOCK)
            status = read_block(unpacker, slot);
        else if (unpacker->expecting == ANY_HEADER)
            status = find_header(unpacker);
        else if (unpacker->expecting == FIRST_PACK || peek(unpacker, 1).size)
            status = read_pack_header(unpacker);
        else
            break;
    }
    bool has_block = !status && slot->header.original_size;
    return unpacker->read_failed && !has_block ? PACK_IO_FAILED : status;
}

static bool may_read_ahead(struct unpacker *unpacker)
{
    const struct unpacker_options *options = &unpacker->options;
    return !unpacker->is_held && unpacker->submitted - unpacker->delivered < slot_count(unpacker) &&
           (!options->is_ready || options->is_ready(options->context));
}

enum pack_status unpacker_next(struct unpacker *unpacker, struct unpacked *block)
{
    while (unpacker->submitted == unpacker->delivered || may_read_ahead(unpacker)) {
        struct slot *slot = slot_of(unpacker, unpacker->submitted++);
        slot->status = fill_slot(unpacker, slot);
        unpacker->is_held = slot->status || !slot->header.original_size;
        pipeline_submit(unpacker->pipeline);
    }
    const struct slot *slot = slot_of(unpacker, unpacker->delivered++);
    pipeline_wait(unpacker->pipeline, unpacker->delivered);
    *block = (struct unpacked){
        .bytes = {slot->original.data, slot->status ? 0 : slot->header.original_size},
        .original_offset = slot->original_offset,
        .pack_offset = slot->pack_offset,
        .version = unpacker->version,
    };
    return slot->status;
}
