/*
 * The model as a reader sees it, joined over all sources. These objects never move, and live as
 * long as their recording. Each `index` counts from 0 without gaps, so it can index an array;
 * those of threads, functions and locations depend on the order in which samples were decoded.
 */
#pragma once

#include "model/binary_info.h"
#include "model/event.h"
#include "model/note.h"
#include "model/sample.h"

struct property {
    const char *key, *value;
};

/* One run of a recorder or an import. */
struct recorded_source {
    uint32_t index;
    uint64_t id;
    const char *host; /* or "" */
    const struct property *properties;
    size_t property_count;
};

/* Events of one name are one event. */
struct recorded_event {
    uint32_t index;
    struct event_info info; /* of the first source that defined it */
    uint64_t stored_count;  /* of sample records; an aggregated one stands for more */
};

/* Binaries of one kind, path and build ID are one binary. Index 0 is "[unknown]". */
struct recorded_binary {
    uint32_t index;
    struct binary_info info;
    const char *name;       /* the last part of the path */
    const char *provenance; /* where its names came from, or NULL */
    bool has_names, has_lines;
};

/* A thread under one name and one set of labels. */
struct recorded_thread {
    uint32_t index;
    const struct recorded_source *source;
    struct thread_info info; /* `labels` may be NULL; equal texts are equal pointers */
};

/* Functions of one name in one binary are one function, whether inlined or not. */
struct function {
    uint32_t index;
    const char *name; /* in full; "libfoo.so+0x1230" or "[unknown]" for code with no symbol */
    const struct recorded_binary *binary;
    const char *module; /* a kernel module's name, or NULL */
    bool is_named;      /* by a symbol */
};

struct position {
    const struct function *function;
    const char *file; /* or NULL; equal paths are equal pointers */
    uint32_t line;    /* or 0 */
};

/* A frame with its names. */
struct location {
    uint32_t index;
    struct frame frame; /* `binary` counts within the source */
    const struct recorded_binary *binary;
    uint64_t address;             /* as nm and objdump show it */
    uint64_t symbol_start;        /* an offset; the frame's own if it has no symbol */
    uint64_t symbol_size;         /* 0 if it has no symbol */
    bool is_idle;                 /* in the kernel's idle loop */
    const struct location *plain; /* the same without inlined functions; may be itself */
    uint32_t position_count;      /* at least 1 */
    struct position positions[];  /* OUTERMOST first; all but the first are inlined */
};

static inline const struct position *innermost_position(const struct location *location)
{
    return &location->positions[location->position_count - 1];
}

/* Valid until the next sample is decoded; what it points to, but for `stack` and `extra`, lasts. */
struct recorded_sample {
    const struct recorded_event *event;
    const struct event_info *layout; /* its own source's definition, which describes `extra` */
    const struct recorded_thread *thread;
    uint64_t time, period;
    uint64_t count;  /* 1, or the period if the event is aggregated */
    uint64_t weight; /* `count`, until a scan sets it as its filter says */
    int32_t cpu;
    enum stack_status status;
    enum wait_state wait;
    bool is_idle; /* marked so, or in the idle task's idle loop */
    uint32_t depth;
    /* So many outer frames are those of the sample that this worker saw before. May be too low. */
    uint32_t shared_depth;
    const struct location *const *stack; /* OUTERMOST first */
    struct bytes extra;
};

struct recorded_note {
    const struct recorded_source *source;
    const struct recorded_event *event; /* or NULL for any */
    struct note note;
};
