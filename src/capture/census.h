/*
 * What is known about the recorded processes: their timeline, which target each thread belongs to,
 * and whether their mappings can be trusted. It passes every change on to the consumer and lanes.
 */
#pragma once

#include "base/cursor.h"
#include "capture/procfs.h"
#include "capture/state.h"
#include "model/timeline.h"

/* A tracking record that owns its name. */
struct stored_tracking {
    struct tracking record;
    char comm[TASK_NAME_SIZE];
};

typedef VECTOR(struct stored_tracking) tracking_list;

struct member {
    int32_t pid, tid;
};

typedef VECTOR(struct member) member_list;

struct birth {
    struct member child;
    int32_t parent_tid;
    uint64_t time;
};

#define NO_TARGET 0
#define ALL_TARGETS 0

struct census {
    struct capture *capture;
    struct timeline *timeline;
    struct loader *loader;       /* or NULL */
    struct map members;          /* by tid: target << 32 | pid */
    struct map processes;        /* struct trust, by pid */
    uint64_t last_loss;          /* of tracking records */
    uint64_t caught_up;          /* it has taken every record until this time */
    tracking_list news;          /* for the lanes; whoever delivers it empties it */
    id_list ended;               /* processes to forget once their parked stacks are finished */
    VECTOR(struct birth) births; /* while the capture `keeps_births` */
    bool may_have_lost;          /* some of the records that it is being given */
    bool has_met_setuid;
};

MUST_USE struct usp_error *census_init(struct census *census, struct capture *capture, int wake_fd);
void census_free(struct census *census);

/* Takes one of perf's tracking records; they must come in time order. */
MUST_USE struct usp_error *census_take_record(struct census *census, struct cursor record,
                                              uint64_t time);
/* Reads a process that is running already from /proc; its tracking began at `time`. */
MUST_USE struct usp_error *census_adopt(struct census *census, int32_t pid, uint64_t time);
/* Likewise for a known thread whose tracking may have begun only now. */
MUST_USE struct usp_error *census_adopt_late(struct census *census, struct member member);
MUST_USE struct usp_error *census_enlist(struct census *census, struct member member,
                                         uint32_t target);
/* Treats the members for which tracking has stopped as having exited. */
MUST_USE struct usp_error *census_dismiss(struct census *census, uint32_t target);
/* Appends the threads of a target, or of all with ALL_TARGETS. */
MUST_USE struct usp_error *census_list(const struct census *census, uint32_t target,
                                       member_list *members);
uint32_t census_target_of(const struct census *census, int32_t tid);

/* Tracking records were lost: any process may have changed unseen. */
MUST_USE struct usp_error *census_suspect_all(struct census *census);
/* A process has moved the memory at an address. */
void census_saw_move(struct census *census, int32_t pid, uint64_t address, uint64_t time);
/* Whether the timeline has the process's true mappings at `time`; rereads them if in doubt. */
MUST_USE struct usp_error *census_vouch(struct census *census, int32_t pid, uint64_t time,
                                        bool *is_trusted);
/* Call when no stack of a process that has ended can still be parked. */
void census_forget_ended(struct census *census);
