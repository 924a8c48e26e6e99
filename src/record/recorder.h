/* Records running programs into a hub, and changes what it records while it does. */
#pragma once

#include "record/change.h"
#include "record/collector.h"
#include "record/launch.h"
#include "stream/hub.h"

struct recorder;

enum unwinder {
    UNWIND_AUTO,
    UNWIND_KERNEL,
    UNWIND_COPY,
    UNWIND_FP,
    UNWIND_IN_PROCESS,
};

/* The words of --unwind and PROPERTY_UNWINDER, NULL-terminated. */
extern const char *const unwinder_names[];

/* What the pointers lead to must outlive the recorder. */
struct recorder_options {
    enum unwinder unwinder;
    /* Events, targets and perhaps a pause. A command is the target if no other is named. */
    change_list setup;
    struct sample_rate rate; /* of counters that have none of their own */
    struct launch_options command;
    bool is_controlled;             /* any change may follow, and it goes on without targets */
    int level;                      /* zstd's */
    struct capture_options capture; /* the recorder fills in unwinder, needs and observer */
    struct binary_set_options binaries;
    struct symbolizer_options names;
    const struct observer *observer;
};

/*
 * The hub has its destinations prepared, and is committed last. It outlives the recorder, and the
 * caller closes it after recorder_stop. A start that fails leaves no command running.
 */
MUST_USE struct usp_error *recorder_start(const struct recorder_options *options, struct hub *hub,
                                          struct recorder **recorder);
/*
 * Ends sampling, and waits for the names. `abandon` may be NULL; once it is true, lines and
 * inlined functions that are still missing are given up.
 */
MUST_USE struct usp_error *recorder_stop(struct recorder *recorder, const atomic_bool *abandon);
/* Ends the command and waits for it, when the caller's own start has failed. */
void recorder_cancel_command(struct recorder *recorder);
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(recorder, recorder_free)

/* The command's process, which the caller must wait for; or 0. */
pid_t recorder_command(const struct recorder *recorder);
/* Readable once it is time for recorder_stop: on CHANGE_STOP, a failure or the targets' end. */
int recorder_done_fd(const struct recorder *recorder);

/* Any thread may call the rest. */

/*
 * Applies all of the changes or, with an error, none, and returns when they are in force. A
 * rotation or dump comes last, and its failure leaves the others. Appends to `report` what a dump
 * wrote.
 */
MUST_USE struct usp_error *recorder_apply(struct recorder *recorder, const struct change *changes,
                                          size_t count, struct buffer *report);
struct tally recorder_tally(const struct recorder *recorder);

struct recorder_status {
    enum unwinder unwinder;
    uint64_t elapsed; /* ns */
    struct tally tally;
    struct capture_status capture;
    struct hub_status outputs;
};

/* The status is valid during the call of `use`, which must not call the recorder. */
MUST_USE struct usp_error *
recorder_with_status(struct recorder *recorder,
                     struct usp_error *(*use)(const struct recorder_status *status, void *context),
                     void *context);
