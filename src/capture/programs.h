/* The BPF programs and their maps, as user space sees them. */
#pragma once

#include "capture/bpf/shared.h"
#include "capture/capture.h"
#include "capture/relays.h"

enum program_id {
    ON_COUNTER,
    ON_PROBE,
    ON_TRACEPOINT,
    ON_SWITCH,
    ON_WAITING_TASK,
    ON_MAPPING,
    ON_FORK,
    ON_EXIT,
    RESUME,
    PUBLISH,
    IDENTIFY,
    PROGRAM_COUNT
};

struct programs {
    struct bpf_object *object;
    int fds[PROGRAM_COUNT];   /* -1 if not loaded */
    int links[PROGRAM_COUNT]; /* of those hooked to a raw tracepoint, else -1 */
    struct relays relays;     /* to ON_TRACEPOINT */
    int rings, notices, processes, tables, shards, targets, cgroups, blocked;
    int parking_shards, parking_alarms;
    /* Shared with the kernel. */
    volatile struct settings *settings;
    volatile struct event_state *events;
    const struct record *finished;
    uint32_t *first_shard;
};

/* `cpu_limit` is one more than the highest CPU. */
MUST_USE struct usp_error *programs_load(const struct capture_options *options, unsigned cpu_limit,
                                         struct programs **programs);
void programs_free(struct programs *programs);
DEFINE_AUTO(programs, programs_free)

/* Attaches ON_SWITCH, ON_FORK or ON_EXIT, unless it is attached. */
MUST_USE struct usp_error *programs_hook(struct programs *programs, enum program_id id);
void programs_unhook(struct programs *programs, enum program_id id);
/* Runs one of the programs that take numbers as arguments. */
MUST_USE struct usp_error *programs_run(const struct programs *programs, enum program_id id,
                                        const uint64_t arguments[3], uint32_t *result);
/* Starts a wait for a thread that is waiting already; does nothing if it is running or gone. */
MUST_USE struct usp_error *programs_visit_thread(const struct programs *programs, int32_t tid);
/* Names their code, which is newer than the copy of kallsyms and older than any tracking. */
MUST_USE struct usp_error *programs_announce(const struct programs *programs,
                                             const struct capture_consumer *consumer);
/* Hits that the kernel skipped because another program was running. */
uint64_t programs_missed_hits(const struct programs *programs);

typedef VECTOR(uint32_t) key_list;

/* Appends the keys of a hash map, which may be changing. */
MUST_USE struct usp_error *programs_list_keys(int map, key_list *keys);
