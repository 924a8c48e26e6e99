/* The events that this machine offers, as `unspool list` shows them. */
#pragma once

#include "base/observer.h"
#include "model/tracepoint.h"

/* Valid during the visit. */
struct catalog_entry {
    const char *name;  /* what to give to -e */
    const char *alias; /* another name for it, or NULL */
    /* software, hardware, cache, pmu, tracepoint, uprobe, usdt or kprobe */
    const char *kind;
    const char *summary;                 /* may be empty */
    const struct tracepoint *tracepoint; /* if fields were asked for, else NULL */
};

struct catalog_query {
    /*
     * A kind; part of a name, or a pattern for the whole of it; uprobe:PATH, usdt:PATH or kprobe,
     * each with an optional :PATTERN. NULL asks for everything but probes.
     */
    const char *text;
    bool wants_fields;
    const char *sysfs;               /* a folder that stands for /sys, or NULL */
    const struct observer *observer; /* told of what had to be left out */
    struct usp_error *(*visit)(void *context, const struct catalog_entry *entry);
    void *context;
};

/* Finding nothing is an error, which says why. */
MUST_USE struct usp_error *catalog_visit(const struct catalog_query *query);
