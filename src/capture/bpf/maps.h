/* Every map. User space sets the sizes that are given as 1 here. */
#pragma once

#include "capture/bpf/x86_64.h"

#define RULE_CACHE_BITS 12
#define MAX_HIJACKED 16
#define MAX_PARKED_PAGES 64

struct cached_rule {
    uint64_t address, tag;
    struct rule rule;
    uint32_t table;
};

/* What a walk starts from, besides the stack. */
struct origin {
    uint64_t registers[REGISTER_COUNT];
    uint64_t code;       /* at the sampled instruction; only for a parked stack */
    uint64_t trampoline; /* the return address that return probes put in place, or 0 */
    struct {
        uint64_t slot, address;
    } hijacked[MAX_HIJACKED];
    uint32_t reached_by;
    uint32_t is_kernel_only; /* set only by the iterator, which has a scratch space of its own */
    uint32_t page_count;
    uint32_t missing_page_status; /* what it means if the walk needs a page that is not parked */
    uint64_t pages[MAX_PARKED_PAGES]; /* page number << PARKED_INDEX_BITS | index in `parking` */
};

#define PARKED_INDEX_BITS 20

/* Everything that one run of a program works on. */
struct stepper {
    struct walk walk;
    uint64_t is_claimed;
    uint64_t layout, cache_tag;
    uint32_t table;
    uint32_t is_parked; /* the stack is read from `origin.pages` */
    uint32_t missed_page;
    uint32_t wanted_binary;
    uint32_t first_frame; /* in record.words */
    uint64_t window_start, window_size;
    uint64_t stray_word;
    /* In the counters' slot, to notice the samples that other programs suppressed. */
    uint64_t last_perf_event, last_count, hits_since;
    struct cpu_registers user;
    struct origin origin;
    uint8_t window[PAGE_BYTES + WORD_SIZE];
    struct record record; /* its head is within the reach of an instruction's offset */
    struct cached_rule cache[1 << RULE_CACHE_BITS];
};

union parking_page {
    uint8_t stack[PAGE_BYTES];
    struct {
        struct origin origin;
        struct record_head head;
        uint64_t words[MAX_KERNEL_FRAMES + MAX_RAW_SIZE / WORD_SIZE];
    } parked;
};

_Static_assert(sizeof(union parking_page) == PAGE_BYTES, "a parked sample takes one page");

struct rival {
    uint64_t life; /* differs after an exec, and for the next owner of the id */
    uint64_t cgroup, last_seen;
    uint32_t serial, epoch;
};

#define MAP(name, kind, key_type, value_type, entries, flags)                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(key_size, sizeof(key_type));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
    } name SEC(".maps") // NOLINT(bugprone-macro-parentheses): a declared name

struct settings settings;

/* These two hold stack memory, so user space may not read them. */
MAP(scratch, ARRAY, uint32_t, struct stepper, 1, BPF_F_WRONLY);
MAP(parking, ARRAY, uint32_t, union parking_page, 1, BPF_F_WRONLY);
MAP(parking_claims, ARRAY, uint32_t, uint64_t, 1, 0);
MAP(finished, ARRAY, uint32_t, struct record, 1, BPF_F_MMAPABLE);

MAP(events, ARRAY, uint32_t, struct event_state, MAX_LIVE_EVENTS, BPF_F_MMAPABLE);
MAP(rings, PERF_EVENT_ARRAY, uint32_t, uint32_t, 1, 0);
MAP(processes, HASH, int32_t, struct process_state, 32768, BPF_F_NO_PREALLOC);
MAP(tables, HASH, uint32_t, struct loaded_table, MAX_LOADED_TABLES, BPF_F_NO_PREALLOC);
MAP(rivals, LRU_HASH, uint64_t, struct rival, 1, 0);
MAP(targets, HASH, uint32_t, struct target_state, 1, 0);
MAP(cgroups, CGROUP_ARRAY, uint32_t, uint32_t, MAX_CGROUPS, 0);
MAP(blocked, HASH, int32_t, struct blocked_thread, 1, 0);

/* Adding a shard waits for an RCU grace period, so the first one is a map of its own. */
MAP(first_shard, ARRAY, uint32_t, struct block, FIRST_SHARD_BLOCKS, BPF_F_MMAPABLE);

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(uint32_t));
    __uint(max_entries, MAX_SHARDS);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(key_size, sizeof(uint32_t));
            __uint(value_size, sizeof(struct block));
            __uint(max_entries, 1);
            __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
        });
} shards SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, PAGE_BYTES);
} notices SEC(".maps");

/* Zeroing memory is much of a recorder's start, so parking grows only when it is needed. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(uint32_t));
    __uint(max_entries, MAX_PARKING_SHARDS);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(key_size, sizeof(uint32_t));
            __uint(value_size, PAGE_BYTES);
            __uint(max_entries, 1);
            __uint(map_flags, BPF_F_WRONLY | BPF_F_INNER_MAP);
        });
} parking_shards SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, PAGE_BYTES);
} parking_alarms SEC(".maps");

INLINE void *array_at(void *map, uint32_t index)
{
    return bpf_map_lookup_elem(map, &index);
}

INLINE union parking_page *parking_page_at(uint32_t index)
{
    if (index < settings.first_parking_pages)
        return array_at(&parking, index);
    index -= settings.first_parking_pages;
    void *shard = array_at(&parking_shards, index / PARKING_SHARD_PAGES);
    return shard ? array_at(shard, index % PARKING_SHARD_PAGES) : NULL;
}
