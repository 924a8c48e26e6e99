/* The perf events that record one event, or the tracking, for one target. All start disabled. */
#pragma once

#include "capture/closer.h"
#include "capture/target.h"

#define MAY_BE_FORKING 1ULL

struct attachment {
    struct capture *capture;
    uint32_t id;
    struct live_event *event; /* NULL for tracking */
    struct target *target;    /* NULL for the whole machine's tracking, and for a hook */
    struct sample_rate rate;
    VECTOR(struct opened {
        int fd;
        unsigned cpu;
    })
    opened;
    struct map threads;       /* those that it was opened on: when, with MAY_BE_FORKING */
    bool is_new, is_obsolete; /* within a batch */
};

typedef VECTOR(struct attachment *) attachment_list;

/*
 * A hook is a probe or tracepoint with a BPF program. It is attached once, fires for every task,
 * and counts from when the event's state names it.
 */
static inline bool event_is_hooked(const struct capture *capture, const struct live_event *event)
{
    return capture->programs && event && event->spec.source != SOURCE_COUNTER;
}

/* Opens nothing yet. */
MUST_USE struct attachment *attachment_new(struct capture *capture, struct live_event *event,
                                           struct target *target);
void attachment_free(struct attachment *attachment, struct closer *closer);

/* Opens it on those threads that it has not been opened on; they may have ended. */
MUST_USE struct usp_error *attachment_cover(struct attachment *attachment,
                                            const member_list *members, bool *has_grown);
/* For a wide target: opens it on one CPU, in place of what it had there. */
MUST_USE struct usp_error *attachment_cover_cpu(struct attachment *attachment,
                                                const struct cpu_rings *rings);
/* `pid` is -1, or the one process that gets a uprobe's breakpoints. */
MUST_USE struct usp_error *attachment_hook(struct attachment *attachment, int32_t pid);

/* Without BPF: the samples that its rings have turned away so far. */
uint64_t attachment_lost(const struct attachment *attachment);

void attachment_set_enabled(struct attachment *attachment, bool is_enabled);
