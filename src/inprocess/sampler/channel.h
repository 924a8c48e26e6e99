/*
 * The ring from one thread's signal handler to the harvester, which may be another process. It
 * carries addresses of code and names, never other words of the stack.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

#include "model/binary_info.h"
#include "model/note.h"

#define DEFAULT_CHANNEL_CAPACITY (256u << 10)
#define THREAD_NAME_SIZE 16
#define MAX_LABELS_SIZE 1024
#define MAX_REGIONS 256

struct channel {
    atomic_uint_least64_t written; /* bytes so far */
    atomic_uint_least64_t lost[LOSS_CAUSE_COUNT];
    atomic_uint is_closed; /* by either end */
    int32_t reader;        /* its pid, if the writer can see it and it is another's; else 0 */
    _Alignas(64) atomic_uint_least64_t read;
    _Alignas(64) uint8_t data[]; /* a power of two, which each end remembers for itself */
};

enum message_kind {
    MESSAGE_SAMPLE, /* a sample_message, then its packed frames, innermost first */
    MESSAGE_REGION, /* a region_message, up to the NUL of its path */
    MESSAGE_NAME,   /* the thread's, with its NUL */
    MESSAGE_LABELS, /* likewise */
};

struct message_head {
    uint32_t kind, size; /* of what follows */
    uint64_t time;
};

struct sample_message {
    uint64_t period;
    int32_t cpu;
    uint32_t status;
    uint64_t shared_depth; /* so many outer frames are those of the sample before */
};

/* Says what a region's number means from now on. Number 0 is unknown code. */
struct region_message {
    uint64_t number;
    uint64_t start, end, file_offset;
    uint64_t device, inode;
    struct build_id build_id;
    char path[PATH_MAX];
};

#define FRAME_REGION_SHIFT 56
#define FRAME_RETURN_SHIFT 55
#define FRAME_ADDRESS_MASK ((1ULL << FRAME_RETURN_SHIFT) - 1)

static inline uint64_t pack_frame(uint64_t address, uint64_t region, uint64_t is_return)
{
    return region << FRAME_REGION_SHIFT | is_return << FRAME_RETURN_SHIFT | address;
}

static inline size_t channel_size(size_t capacity)
{
    return sizeof(struct channel) + capacity;
}

/* Room for several of the deepest samples. */
static inline size_t channel_capacity_for(size_t wanted, size_t max_depth)
{
    size_t capacity = 16 << 10;
    while (capacity < wanted || capacity < 4 * max_depth * sizeof(uint64_t))
        capacity *= 2;
    return capacity;
}

/* Writes all of a message or nothing. */
static inline bool channel_put(struct channel *channel, size_t capacity, enum message_kind kind,
                               uint64_t time, struct bytes first, struct bytes second)
{
    struct message_head head = {kind, first.size + second.size, time};
    uint64_t at = atomic_load_explicit(&channel->written, memory_order_relaxed);
    uint64_t held = at - atomic_load_explicit(&channel->read, memory_order_acquire);
    if (held + sizeof(head) + head.size > capacity)
        return false;
    const struct bytes parts[] = {{(const uint8_t *)&head, sizeof(head)}, first, second};
    for (size_t i = 0; i < ARRAY_SIZE(parts) && parts[i].size; at += parts[i++].size) {
        size_t start = at & (capacity - 1), before_end = MIN(parts[i].size, capacity - start);
        memcpy(channel->data + start, parts[i].data, before_end);
        memcpy(channel->data, parts[i].data + before_end, parts[i].size - before_end);
    }
    atomic_store_explicit(&channel->written, at, memory_order_release);
    return true;
}
