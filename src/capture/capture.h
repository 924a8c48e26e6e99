/*
 * Samples running programs. Samples arrive on lanes: each is a thread that drains the rings of some
 * CPUs and a thread that turns their contents into the model. One more thread follows processes.
 */
#pragma once

#include "binary/binary_set.h"
#include "events/event_spec.h"
#include "model/note.h"
#include "model/sample.h"
#include "model/tracking.h"

#define DEFAULT_MAX_DEPTH 1024
#define OFF_CPU_EVENT_NAME "off-cpu"

struct capture;

enum capture_unwinder {
    CAPTURE_KERNEL,
    CAPTURE_COPY,
    CAPTURE_FP,
};

/* What the recording will or may ask for, which decides what is loaded and how large it is. */
struct capture_needs {
    bool probes, tracepoints, off_cpu;
    bool attaches;               /* to processes that are running already, or makes changes */
    bool changes;                /* of events or targets, after the first batch */
    uint64_t samples_per_second; /* on one CPU */
};

/* Zero means the default. */
struct capture_options {
    enum capture_unwinder unwinder;
    struct capture_needs needs;
    uint64_t max_depth, copy_size, ring_size, lane_count, parking_size, table_memory;
    uint64_t min_block; /* shorter waits are left out */
    const char *cpus;   /* such as "0-3,8"; NULL for all */
    bool no_inherit;    /* leaves out child processes */
    const struct observer *observer;
};

/* An error from any of these ends the capture. */
struct capture_consumer {
    /* Each lane calls these three on its own thread. */
    struct usp_error *(*sample)(void *context, unsigned lane, const struct sample *sample);
    struct usp_error *(*flush)(void *context, unsigned lane);
    uint64_t (*jit_offset)(void *context, uint32_t binary, uint64_t address, uint64_t time);
    /* Any thread calls these. `mapped` is NULL for the kernel. */
    struct usp_error *(*event)(void *context, const struct event_info *event);
    struct usp_error *(*binary)(void *context, const struct mapped_file *mapped,
                                const struct mapped_binary *binary);
    struct usp_error *(*tracking)(void *context, const struct tracking *record);
    struct usp_error *(*kernel_symbol)(void *context, uint64_t address, uint64_t size,
                                       const char *name);
    struct usp_error *(*note)(void *context, const struct note *note);
    void *context;
};

/* Records nothing until it has events and targets. Everything passed must outlive it. */
MUST_USE struct usp_error *capture_new(const struct capture_options *options,
                                       struct binary_set *binaries,
                                       const struct capture_consumer *consumer,
                                       struct capture **capture);
void capture_free(struct capture *capture);
DEFINE_AUTO(capture, capture_free)

/* The time as perf and BPF give it, and so as it is recorded. */
uint64_t capture_now(const struct capture *capture);
/* The consumer hears of no lane beyond this many. */
unsigned capture_lane_count(const struct capture *capture);

/* Returns once the consumer has every sample and loss so far and has flushed. Any thread. */
MUST_USE struct usp_error *capture_flush(struct capture *capture);
/* Ends sampling and the waits that are under way, and flushes. */
MUST_USE struct usp_error *capture_stop(struct capture *capture);

/* The rest are for one thread, which controls the capture. */

/* One of the two; or neither, for the event's own or the default. */
struct sample_rate {
    uint64_t frequency, period;
};

#define DEFAULT_FREQUENCY 4000

enum target_kind {
    TARGET_PID,
    TARGET_TID,
    TARGET_COMMAND, /* a child that has yet to call exec */
    TARGET_CGROUP,
    TARGET_ALL,
};

struct target_name {
    enum target_kind kind;
    int32_t id;
    const char *path; /* of a cgroup */
};

/*
 * Changes come in batches: ask for each, prepare, then commit or abort. Until the commit nothing
 * is different, and across it no sample is lost or doubled.
 */

/* Takes over the spec, also on failure. `filter` is for tracepoints, and may be NULL. */
MUST_USE struct usp_error *capture_add_event(struct capture *capture, struct event_spec *spec,
                                             struct sample_rate rate, const char *filter);
MUST_USE struct usp_error *capture_add_off_cpu(struct capture *capture);
MUST_USE struct usp_error *capture_remove_event(struct capture *capture, const char *name);
MUST_USE struct usp_error *capture_set_rate(struct capture *capture, const char *name,
                                            struct sample_rate rate);
MUST_USE struct usp_error *capture_add_target(struct capture *capture, struct target_name name);
MUST_USE struct usp_error *capture_remove_target(struct capture *capture, struct target_name name);
MUST_USE struct usp_error *capture_set_paused(struct capture *capture, bool is_paused);

MUST_USE struct usp_error *capture_prepare(struct capture *capture);
/* An error here, such as running out of memory, ends the capture. */
MUST_USE struct usp_error *capture_commit(struct capture *capture);
void capture_abort(struct capture *capture);

struct capture_status {
    bool is_paused;
    VECTOR(struct event_status {
        uint32_t id;
        const char *name;
        struct sample_rate rate;
    })
    events;
    VECTOR(struct target_name) targets;
};

/* The strings are valid until the next change. */
MUST_USE struct usp_error *capture_get_status(struct capture *capture,
                                              struct capture_status *status);
void capture_status_free(struct capture_status *status);
/* True if all targets are processes or threads, and they and their children have ended. */
bool capture_targets_ended(struct capture *capture);

/* When this descriptor is readable, call capture_cover_latecomers. */
int capture_latecomer_watch(const struct capture *capture);
/* Opens the events on tasks that were being forked during the last change. */
MUST_USE struct usp_error *capture_cover_latecomers(struct capture *capture);

/* When this descriptor is readable, call capture_follow_cpus. It may be -1. */
int capture_cpu_watch(const struct capture *capture);
MUST_USE struct usp_error *capture_follow_cpus(struct capture *capture);
