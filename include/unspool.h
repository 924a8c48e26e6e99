/*
 * unspool: record, read and export profiles. SPDX-License-Identifier: MIT
 *
 * Build with `pkg-config --cflags --libs unspool`. The library never prints, exits or aborts.
 *
 * A struct that starts with `size` may grow. Zero it, set `size` to its sizeof, then set what you
 * need: a zero field means the default, and so does a null pointer for the whole struct. Strings
 * and lists are read during the call only. Lists of strings end with NULL. Times are nanoseconds
 * on CLOCK_MONOTONIC.
 *
 * In such a struct from the library, `size` says which fields it has. Other structs never change.
 * Enums, flags and sets of strings may gain values.
 *
 * Callbacks must return normally, not by an exception or longjmp, and must not call the writer,
 * recorder or profiler that calls them. No call is safe in a signal handler or may be cancelled.
 * The child of a fork must not use the parent's handles.
 */
#ifndef UNSPOOL_H
#define UNSPOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.2.3". */
const char *usp_version(void);

/* A call that can fail returns NULL, or an error that the caller frees. */
struct usp_error;

enum usp_code {
    USP_OK = 0,
    USP_ERROR_MEMORY = 1,      /* an allocation failed */
    USP_ERROR_SYSTEM = 2,      /* a system call failed */
    USP_ERROR_USAGE = 3,       /* an argument makes no sense */
    USP_ERROR_PERMISSION = 4,  /* the caller lacks a privilege */
    USP_ERROR_NOT_FOUND = 5,   /* no such file, process, event or function */
    USP_ERROR_UNSUPPORTED = 6, /* this kernel, processor or build cannot do it */
    USP_ERROR_FORMAT = 7,      /* the input is not of a kind that can be read */
    USP_ERROR_DAMAGED = 8,     /* the input is damaged or unfinished; the rest was processed */
    USP_ERROR_LIMIT = 9        /* the input exceeds a documented limit */
};

/* USP_OK for NULL. */
enum usp_code usp_error_code(const struct usp_error *error);
/* The cause and, where there is one, the cure. Valid until the error is freed. */
const char *usp_error_message(const struct usp_error *error);
/* Accepts NULL. */
void usp_error_free(struct usp_error *error);

/* ---- Output ---- */

/* Takes all of the bytes and returns 0, or an errno value to end the calls. They never overlap. */
typedef int usp_write_function(void *context, const void *data, size_t size);

/* Hears of something that does not stop the work, on any thread. */
typedef void usp_notice_function(void *context, const char *message);

/* Bytes in memory, followed by a NUL once there are any. A zeroed buffer is empty. */
struct usp_buffer {
    char *data;
    size_t size, capacity;
};

/* A usp_write_function that appends to the usp_buffer given as its context. */
int usp_buffer_write(void *buffer, const void *data, size_t size);
/* Leaves the buffer empty. */
void usp_buffer_free(struct usp_buffer *buffer);

/* Whose names a recording holds, as for --symbols. */
enum usp_symbols {
    USP_SYMBOLS_ALL = 0,
    USP_SYMBOLS_KERNEL = 1,
    USP_SYMBOLS_NONE = 2
};

/* ---- Reading ---- */

/* Any number of threads may read and export one recording at once. */
struct usp_recording;

/* Reads a recording, or anything that usp_import takes. Damage is no error here. */
struct usp_error *usp_recording_open(const char *path, struct usp_recording **recording);
/* Reads a recording from memory, and keeps a copy of the bytes. */
struct usp_error *usp_recording_open_memory(const void *data, size_t size,
                                            struct usp_recording **recording);
/* Accepts NULL. */
void usp_recording_free(struct usp_recording *recording);

/* Such as "host", "command", "unwinder" or "wall_offset_ns"; NULL if it is not set. */
const char *usp_recording_property(const struct usp_recording *recording, const char *key);

/* What a sample's period counts. */
enum usp_event_kind {
    USP_EVENT_COUNTER = 0, /* occurrences, such as cycles */
    USP_EVENT_CLOCK = 1,   /* nanoseconds on a CPU */
    USP_EVENT_TRACEPOINT = 2,
    USP_EVENT_PROBE = 3,
    USP_EVENT_OFF_CPU = 4 /* nanoseconds of waiting */
};

/* The name of the event with this index, or NULL beyond the last. `kind` may be NULL. */
const char *usp_recording_event(const struct usp_recording *recording, size_t index,
                                enum usp_event_kind *kind);

enum usp_frame_flag {
    USP_FRAME_INLINED = 1, /* into the next frame */
    USP_FRAME_KERNEL = 2,
    USP_FRAME_GENERATED = 4, /* by a JIT */
    USP_FRAME_UNNAMED = 8    /* `function` is made up, as in "libfoo.so+0x1230" */
};

struct usp_frame {
    const char *function; /* demangled in full */
    const char *binary;   /* its path */
    const char *file;     /* or NULL */
    uint64_t address;     /* as nm and objdump show it */
    uint32_t line;        /* or 0 */
    uint32_t flags;       /* of enum usp_frame_flag */
};

struct usp_sample {
    size_t size;
    const char *event;
    uint64_t time;
    uint64_t period; /* how much of the event it stands for */
    uint64_t count;  /* 1, but for samples that were imported as totals */
    int32_t pid, tid;
    int32_t cpu; /* or -1 */
    enum usp_event_kind event_kind;
    const char *comm;               /* the thread's name */
    const char *process;            /* the main thread's */
    const char *host;               /* or "" */
    const char *labels;             /* "key=value" lines, or NULL */
    const char *truncation;         /* why the stack is cut, such as "max-depth"; or NULL */
    const struct usp_frame *frames; /* innermost first */
    size_t frame_count;
};

/* Each string is written as the value of the command line's option. */
struct usp_filter {
    size_t size;
    const char *event;         /* a name or a glob */
    const char *pids, *tids;   /* "12,34" */
    const char *cpus;          /* "0,2-3" */
    const char *comms, *hosts; /* "cc1,ld*" */
    const char *label;         /* "key=value", where the value may be a glob */
    const char *focus;         /* a regular expression that some function must match */
    const char *ignore;        /* one that none may */
    uint64_t from, until;      /* `until` is excluded */
    uint32_t include_idle;     /* of idle CPUs */
    uint32_t hide_inlined;
};

/* Returns 0 to go on. The arrays last for the call, and the strings as long as the recording. */
typedef int usp_sample_function(void *context, const struct usp_sample *sample);

/*
 * Visits samples in the order of time, on the calling thread. USP_ERROR_DAMAGED comes after all
 * that could be read.
 */
struct usp_error *usp_recording_read(struct usp_recording *recording,
                                     const struct usp_filter *filter, usp_sample_function *visit,
                                     void *context);

/* Something that happened to the recording itself. */
struct usp_note {
    size_t size;
    uint64_t time;
    const char *kind;  /* "loss", "throttle", "unthrottle", "mark" or "change" */
    const char *event; /* or NULL for any */
    const char *text;  /* a loss's cause, a mark's text or the change; else "" */
    uint64_t count;    /* how many were lost */
};

typedef int usp_note_function(void *context, const struct usp_note *note);

/* Visits notes in the order of time, until `visit` returns other than 0. */
struct usp_error *usp_recording_read_notes(struct usp_recording *recording,
                                           usp_note_function *visit, void *context);

/* ---- Exporting ---- */

enum usp_weight {
    USP_WEIGHT_SAMPLES = 0,
    USP_WEIGHT_PERIOD = 1,
    USP_WEIGHT_WALL = 2
};

/* Set either `output` or `write`. Callbacks run on the calling thread. */
struct usp_export_options {
    size_t size;
    const char *format; /* as for export --format; by default, by the ending of `output` */
    const char *output; /* a file, or ctf's folder; an existing file becomes NAME.old */
    usp_write_function *write;
    usp_notice_function *notice;
    void *context;
    const struct usp_filter *filter;
    enum usp_weight weight;
    uint32_t reserved; /* 0 */
};

/* USP_ERROR_DAMAGED comes after all that could be read has been written. */
struct usp_error *usp_export(struct usp_recording *recording,
                             const struct usp_export_options *options);

/* ---- Writing and importing ---- */

/* One thread at a time may use a writer. */
struct usp_writer;

/* Set either `output` or `write`. */
struct usp_writer_options {
    size_t size;
    const char *output; /* as for record -o: a file, "-", "unix:PATH" or "nats://HOST/SUBJECT" */
    usp_write_function *write;
    usp_notice_function *notice;
    void *context;
};

struct usp_error *usp_writer_open(const struct usp_writer_options *options,
                                  struct usp_writer **writer);
struct usp_error *usp_writer_set_property(struct usp_writer *writer, const char *key,
                                          const char *value);
/*
 * Samples may come in any order. Only `event` and each frame's `function` are needed. An event's
 * first sample sets its kind. `count`, `host`, and a frame's address and other flags than
 * USP_FRAME_INLINED are not stored.
 */
struct usp_error *usp_writer_add(struct usp_writer *writer, const struct usp_sample *sample);
struct usp_error *usp_writer_mark(struct usp_writer *writer, uint64_t time, const char *text);
/* Passes on the samples that are held for compression. */
struct usp_error *usp_writer_flush(struct usp_writer *writer);
/* Ends the recording and frees the writer, also on failure. Accepts NULL. */
struct usp_error *usp_writer_close(struct usp_writer *writer);

/* Set either `output` or `write`, which may be called on any thread. */
struct usp_import_options {
    size_t size;
    const char *output; /* as for record -o */
    usp_write_function *write;
    usp_notice_function *notice;
    void *context;
    const char *symfs, *kallsyms, *vmlinux; /* as the options of unspool import */
    enum usp_symbols symbols;
    uint32_t use_debuginfod;
};

/*
 * Makes a recording of a perf.data, the text of perf script, or folded stacks. USP_ERROR_DAMAGED
 * comes after all that could be read has been written.
 */
struct usp_error *usp_import(const char *path, const struct usp_import_options *options);

/* ---- Recording other programs ---- */

struct usp_recorder;

/* The fields mean what the options of unspool record do. */
struct usp_recorder_options {
    size_t size;
    const char *const *outputs; /* at least one */
    const char *const *events;
    uint64_t frequency, period;
    const char *const *command; /* is started, and is the target if nothing else is */
    const int32_t *pids;
    size_t pid_count;
    const char *cgroup;
    const char *unwind;
    const char *control_socket; /* for unspool ctl; implies `is_controlled` */
    usp_notice_function *notice;
    void *context;
    uint32_t all_processes;
    uint32_t off_cpu;
    uint32_t max_depth;
    enum usp_symbols symbols;
    uint32_t is_controlled; /* is ready for any change, and goes on without targets */
    uint32_t starts_paused;
};

/* Raises the process's soft limit on open files if it has to. */
struct usp_error *usp_recorder_start(const struct usp_recorder_options *options,
                                     struct usp_recorder **recorder);
/*
 * Carries out one request of the control protocol, such as "set-rate cpu-clock 99" or
 * "status-json", and appends the answer to `answer`, which may be NULL. Any thread may call it.
 */
struct usp_error *usp_recorder_control(struct usp_recorder *recorder, const char *request,
                                       struct usp_buffer *answer);
/*
 * Waits for the end of the command or the targets, a request to stop, or a failure. Returns 1, or
 * 0 once the timeout has passed; a negative one never does. One thread at a time may wait.
 */
int usp_recorder_wait(struct usp_recorder *recorder, int timeout_ms);
/*
 * The command's pid, or 0. `wait_status`, which may be NULL, gets what waitpid gave once
 * usp_recorder_wait has seen the command end; until then -1, and the caller has to wait for it.
 */
int32_t usp_recorder_command(const struct usp_recorder *recorder, int *wait_status);
/* Ends the recording, not the command, and frees the recorder, also on failure. Accepts NULL. */
struct usp_error *usp_recorder_close(struct usp_recorder *recorder);

/* ---- Profiling this process ---- */

/* A process has one running at a time. The child of a fork has none, and may start its own. */
struct usp_profiler;

enum usp_clock {
    USP_CLOCK_AUTO = 0,       /* a perf event for each thread where that is allowed, else a timer */
    USP_CLOCK_PERF_EVENT = 1, /* counts time outside the kernel only */
    USP_CLOCK_TIMER = 2       /* counts all CPU time, but fires at most once a kernel tick */
};

/* With `output` or `write`, the recording goes there as it is made, from any thread. */
struct usp_profiler_options {
    size_t size;
    const char *output; /* as for record -o */
    usp_write_function *write;
    usp_notice_function *notice;
    void *context;
    /* Bytes of the latest samples to keep for snapshots: 64 MiB, or none if there is an output. */
    size_t history_size;
    uint32_t frequency; /* samples for each second of a thread's CPU time: 1000, at most 50000 */
    uint32_t max_depth; /* 1024 */
    enum usp_clock clock;
    enum usp_symbols symbols;
};

/* Samples every thread that leaves SIGURG unblocked. The program's own handler still works. */
struct usp_error *usp_profiler_start(const struct usp_profiler_options *options,
                                     struct usp_profiler **profiler);
/* New threads are found within about 10 ms. One that cannot wait that long calls this. */
struct usp_error *usp_profiler_add_thread(struct usp_profiler *profiler);

enum usp_snapshot_flag {
    USP_SNAPSHOT_RESET = 1 /* the next snapshot starts where this one ends */
};

/*
 * Exports the history, while sampling goes on or after it has stopped. The format may also be
 * "spool", the default, which takes no filter. Any thread may call it.
 */
struct usp_error *usp_profiler_snapshot(struct usp_profiler *profiler,
                                        const struct usp_export_options *options, unsigned flags);
/* Ends sampling and the output. */
struct usp_error *usp_profiler_stop(struct usp_profiler *profiler);
/* Stops it if need be; no other call on it may be running. Accepts NULL. */
void usp_profiler_free(struct usp_profiler *profiler);

/*
 * Labels the calling thread's samples from now on; a null `value` removes the key. It makes no
 * system call, and works before a profiler starts. A thread's labels take at most 1023 bytes.
 */
struct usp_error *usp_label_set(const char *key, const char *value);
void usp_label_clear(void);

/* ---- Naming generated code ---- */

/* Holds from its offset up to the next line's. */
struct usp_jit_line {
    uint64_t offset;  /* from the start of the code */
    const char *file; /* or NULL for the code's */
    uint32_t line;
};

struct usp_jit_code {
    size_t size;
    uint64_t address, code_size;
    const char *name;
    const char *file;
    const struct usp_jit_line *lines; /* in any order */
    size_t line_count;
};

/*
 * Any thread may call these, whether or not a profiler runs. Register or move code before it runs
 * at its new place. It replaces any that it overlaps, and earlier samples keep the earlier names.
 */
struct usp_error *usp_jit_register(const struct usp_jit_code *code);
struct usp_error *usp_jit_move(uint64_t from, uint64_t to);
/* Retires all code that overlaps the range. A size of 0 counts as 1. */
void usp_jit_retire(uint64_t address, uint64_t size);

/*
 * Is asked about a sampled address that no registered code holds, soon after `time`, on the
 * profiler's thread or the one that takes a snapshot or stops it. It answers by calling
 * usp_jit_register, or not at all. The answer stands until the code is retired. Retire code when it
 * is freed or moved even if it was never asked about, or its samples get its successor's name.
 */
typedef void usp_jit_resolver(void *context, uint64_t address, uint64_t time);

/* NULL removes it. Returns once the former one is no longer running, so that may not call it. */
void usp_jit_set_resolver(usp_jit_resolver *resolver, void *context);

#ifdef __cplusplus
}
#endif

#endif
