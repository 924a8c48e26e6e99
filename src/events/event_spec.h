/* What the argument of -e means on this machine. */
#pragma once

#include <linux/perf_event.h>

#include "model/event.h"
#include "model/tracepoint.h"

enum event_source {
    SOURCE_COUNTER, /* software, hardware, raw, PMU and breakpoint events */
    SOURCE_TRACEPOINT,
    SOURCE_UPROBE, /* also uretprobe and usdt */
    SOURCE_KPROBE, /* also kretprobe */
};

/*
 * One perf event to open. Most specs have one. A USDT probe or an overloaded function has one for
 * each place in the file, and a hardware event on a hybrid processor one for each kind of core.
 */
struct event_site {
    uint64_t offset;    /* in the file, or from the start of the kernel function */
    uint64_t semaphore; /* the file offset of a USDT probe's counter, or 0 */
    uint32_t core_pmu;  /* the type of a hybrid processor's PMU, or 0 */
    char *cpus;         /* such as "0-7,16": the only CPUs on which it opens; NULL for all */
};

struct event_spec {
    char *name; /* as typed; a pattern gives the name of each match */
    enum event_kind kind;
    enum event_source source;
    /*
     * Only what the name implies: size, type, config*, bp_type, exclude_*, pinned, exclusive and
     * precise_ip; `sample_period`, or `freq` and `sample_freq`, if a term gave one. Open
     * event_spec_attr(), which adds what is particular to a site.
     */
    struct perf_event_attr attr;
    bool has_explicit_level; /* :u, :k or :h was given, so the exclude_ bits must not be changed */
    bool wants_most_precise; /* :P, so lower precise_ip from 3 until the event opens */
    bool is_return;          /* uretprobe or kretprobe */
    bool is_function_entry;  /* a probe whose every site is a function's first instruction */
    struct tracepoint tracepoint;    /* for SOURCE_TRACEPOINT; attr.config is its id */
    char *probed;                    /* a uprobe's absolute path, or a kprobe's function */
    VECTOR(struct event_site) sites; /* at least one */
};

/* A zeroed list is empty. */
struct event_list {
    VECTOR(struct event_spec) specs;
    const char *sysfs; /* a folder that stands for /sys, or NULL */
};

/*
 * Appends the events of one -e argument, which may be a list with commas. On failure the list is
 * as it was. Nothing is opened or changed in the kernel.
 */
MUST_USE struct usp_error *event_list_parse(struct event_list *list, const char *text);
/* Appends `cycles` if this process can sample it, else `cpu-clock`. */
MUST_USE struct usp_error *event_list_add_default(struct event_list *list);
void event_list_free(struct event_list *list);
/* For a spec that was moved out of its list. */
void event_spec_free(struct event_spec *spec);

/* A probe's attr points into `spec`: clear config1 before storing it. */
struct perf_event_attr event_spec_attr(const struct event_spec *spec, size_t site);
bool event_site_has_cpu(const struct event_site *site, unsigned cpu);

/*
 * Says why perf_event_open(attr, pid, ..) failed with errno `number`, and the cure.
 * error_number() of the result is `number` only where no better words were found.
 */
RETURNS_ERROR struct usp_error *event_spec_explain(const struct event_spec *spec,
                                                   const struct perf_event_attr *attr, int pid,
                                                   int number);
