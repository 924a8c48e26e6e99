/* Which samples count, and for how much. Every reader of samples goes through this. */
#pragma once

#include "base/observer.h"
#include "base/vector.h"
#include "spool/recording.h"

enum weight {
    WEIGHT_SAMPLES = 0, /* a span off the CPU is one sample */
    WEIGHT_PERIOD = 1,
    WEIGHT_WALL = 2, /* ns, running or waiting; leaves out events that do not measure time */
};

/* Borrowed strings; laid out as the command line's word_list. */
typedef VECTOR(const char *) filter_terms;

/* A zeroed filter takes all but idle samples. Terms of one field are alternatives. */
struct filter {
    filter_terms events;              /* names or globs */
    filter_terms pids, tids;          /* "12,34" */
    filter_terms cpus;                /* "0,2-3" */
    filter_terms comms;               /* "cc1,as": names or globs, of the thread or its process */
    filter_terms thread_names;        /* of the thread alone */
    filter_terms hosts;               /* likewise */
    filter_terms binaries, functions; /* likewise, of the code that the sample was taken in */
    filter_terms labels;              /* "key=value", where the value may be a glob */
    filter_terms focus;   /* regular expressions: some function of the stack must match */
    filter_terms ignore;  /* none may */
    const char *time;     /* as --time; or NULL, and then these two count */
    uint64_t from, until; /* ns; `until` is excluded, and 0 means no end */
    bool includes_idle;
    bool hides_inlines;
    enum weight weight;
    /*
     * For output that adds up all that it is given: if `events` is empty, take only the first event
     * that has samples; with WEIGHT_WALL, the first that measures running, and all off-CPU ones.
     */
    bool wants_one_scale;
};

/* A filter, checked and bound to a recording. Many scans may use it, also at once. */
struct selection;

/* The recording and the filter's strings outlive it. The observer hears of events left out. */
MUST_USE struct usp_error *selection_new(struct recording *recording, const struct filter *filter,
                                         const struct observer *observer,
                                         struct selection **selection);
void selection_free(struct selection *selection);
DEFINE_AUTO(selection, selection_free)

struct recording *selection_recording(const struct selection *selection);
enum weight selection_weight(const struct selection *selection);
bool selection_has_event(const struct selection *selection, const struct recorded_event *event);
/* The recording's range, narrowed by the filter. */
struct time_range selection_time_range(const struct selection *selection);
/* Whether a note concerns the selected times, events, hosts and CPUs. */
bool selection_has_note(const struct selection *selection, const struct recorded_note *note);

/* What the scans so far have met. */
struct selection_counts {
    uint64_t taken;
    uint64_t idle; /* left out only for being idle */
};
struct selection_counts selection_counts(const struct selection *selection);

/* Nanoseconds that a sample stands for, running or waiting; 0 if its event does not tell. */
uint64_t sample_wall_time(const struct recorded_sample *sample);
/* Nanoseconds between samples of a running thread: a span's length over this is its equivalent. */
uint64_t recording_sample_interval(const struct recording *recording);
