/* What the BPF programs and user space exchange. */
#pragma once

#include "unwind/rule.h"

#define MAX_LIVE_EVENTS 2048
#define MAX_CPUS 8192
#define MAX_CGROUPS 16
#define MAX_KERNEL_FRAMES 128
#define MAX_RAW_SIZE 2048
/* A record must fit the 16-bit size of a perf record. */
#define MAX_USER_FRAMES 7680
#define RECORD_WORDS (MAX_KERNEL_FRAMES + MAX_RAW_SIZE / WORD_SIZE + MAX_USER_FRAMES)
#define PAGE_BYTES 4096
#define PARKING_SHARD_PAGES 4096
#define MAX_PARKING_SHARDS 12

struct settings {
    uint32_t max_depth;
    uint32_t slots_per_cpu; /* scratch space: one for counters, the rest for programs that nest */
    uint32_t spare_slot; /* for programs that user space runs; the next one is for the iterator */
    uint32_t first_parking_pages; /* without the shards */
    uint32_t parking_alarm;       /* with more pages in use, ask for a shard; 0 for never */
    uint64_t parking_pages, parking_cursor, parked_pages;
    uint64_t lost_moves; /* notices of mremap that found no room */
    uint32_t is_paused;
    uint32_t may_double;      /* a thread may have two perf events for one event */
    uint32_t rival_epoch;     /* raised to forget which of them won */
    uint32_t table_epoch;     /* raised to empty the rule caches */
    uint32_t has_tracepoints; /* their programs keep counters' programs from running */
    uint32_t targets_all;
    uint32_t cgroup_count;
    uint32_t off_cpu_event;
    uint32_t pid_level; /* the recorder's PID namespace, in which all ids are given */
    uint64_t pid_namespace;
    uint64_t cpus[MAX_CPUS / 64];
};

/* Names an event and one opening of it, in perf_event_attr.sig_data or as a BPF cookie. */
#define EVENT_TAG(event, serial) ((uint64_t)(serial) << 32 | (event))
#define TAG_EVENT(tag) ((uint32_t)(tag))
#define TAG_SERIAL(tag) ((uint32_t)((tag) >> 32))

/* An older perf event of a thread counts again if the newer one has been silent this long. */
#define RIVAL_PATIENCE_NS 2000000000ULL
/* Two clocks that a thread has inherited start together, and the older fires this much earlier. */
#define TWIN_DISTANCE_NS 200000ULL

#define MAX_DYNAMIC_FIELDS 8

enum kernel_loss {
    KERNEL_LOSS_RING_FULL,
    KERNEL_LOSS_NESTED,
    KERNEL_LOSS_PARKING_FULL,
    KERNEL_LOSS_COUNT
};

struct event_state {
    uint32_t serial; /* of the opening of a probe or tracepoint that counts; 0 for none */
    uint8_t is_off_cpu, is_return_probe, is_clock;
    uint16_t trace_id, fixed_size;
    /* Where a tracepoint's record locates more data: the field's offset << 1 | is relative. */
    uint16_t dynamic_fields[MAX_DYNAMIC_FIELDS];
    uint64_t lost[KERNEL_LOSS_COUNT];
    uint64_t first_loss_time; /* user space clears it when it has taken note */
};

enum record_kind {
    RECORD_SAMPLE,
    RECORD_SWITCH_OUT,
    RECORD_SWITCH_IN, /* `time` is that of the switch out, and `period` the time between */
};

/* Followed by words: kernel frames, the tracepoint's record, user frames. */
struct record_head {
    uint64_t time, period;
    int32_t pid, tid;
    uint16_t event, cpu;
    uint16_t kernel_depth, raw_size, user_depth;
    uint8_t kind, status, wait; /* enums record_kind, stack_status and wait_state */
    uint8_t is_idle, has_exact_kernel_top, unused;
};

/* Set in a user frame that is no return address. */
#define FRAME_IS_EXACT (1ULL << 63)

struct record {
    struct record_head head;
    uint64_t words[RECORD_WORDS];
};

static inline uint32_t record_words_before_user(const struct record_head *head)
{
    return head->kernel_depth + (head->raw_size + WORD_SIZE - 1) / WORD_SIZE;
}

static inline uint32_t record_size(const struct record_head *head)
{
    return sizeof(*head) + (record_words_before_user(head) + head->user_depth) * WORD_SIZE;
}

/*
 * Tables and layouts live in an arena of 32-bit words, which grows by shards. A place in it is
 * shard << SHARD_BITS | word. Place 0 is never given out.
 */
#define SHARD_BITS 26
#define MAX_SHARDS 64
#define BLOCK_WORDS 1024
#define FIRST_SHARD_BLOCKS 1024

struct block {
    uint32_t words[BLOCK_WORDS];
};

/* A layout is a process's executable mappings by address, after an entry that holds their count. */
struct layout_entry {
    uint64_t start, end;
    uint64_t offset;
    uint32_t binary; /* 0 for generated code */
    uint32_t count;
};

#define MAX_LAYOUT_ENTRIES 65535
/* The serial makes each layout's cached rules its own. */
#define LAYOUT_HANDLE(place, serial) ((uint64_t)(serial) << 32 | (place))

struct loaded_table {
    uint32_t place; /* 0 if `instead` holds for the whole binary */
    struct rule instead;
};

#define MAX_LOADED_TABLES 16384

/* The layout may be used only while `changed` <= `published`. */
struct process_state {
    uint64_t birth;     /* tells a reused pid from its last owner */
    uint64_t changed;   /* when its code last changed */
    uint64_t published; /* user space has seen every change up to this time */
    uint64_t layout;
};

enum notice_kind {
    NOTICE_PARKED,
    NOTICE_MOVED, /* mremap, which perf does not report */
};

struct notice {
    uint64_t time;
    uint64_t subject; /* the parked stack's page, or the address that was moved */
    int32_t pid;
    uint32_t kind;
};

/* A key of the map of targets. */
#define TARGET_PROCESS(pid) ((uint32_t)(pid) << 1)
#define TARGET_THREAD(tid) ((uint32_t)(tid) << 1 | 1)

struct target_state {
    uint32_t target;      /* which the user named; children get their parent's */
    uint16_t awaits_exec; /* the command, before it has become the command */
    uint16_t is_inherited;
};

struct blocked_thread {
    uint64_t since;
    uint64_t run_time; /* all its time on a CPU until then */
    uint32_t event;
    int32_t pid;
};
