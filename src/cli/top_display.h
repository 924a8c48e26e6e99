/* Shows a subscription as a table that updates: on the whole terminal, or else as plain text. */
#pragma once

#include "cli/command.h"
#include "cli/top_table.h"
#include "stream/subscription.h"

struct top_options {
    uint64_t refresh_time, half_life; /* ns; 0 for the default */
    uint64_t row_limit;               /* 0 for the default */
    bool is_cumulative, sorts_by_total;
    struct filter filter;
};

/* Fills a struct top_options. */
extern const struct option_spec top_option_specs[];

struct top_control {
    const char *title;
    uint64_t duration; /* 0 for no end */
    /* Makes the source end soon, and the display waits for that. If NULL, it just leaves. */
    void (*stop)(void);
};

/* Returns when the source ends or is stopped, and leaves the last table on standard output. */
MUST_USE struct usp_error *top_display(struct subscription *subscription,
                                       const struct top_options *options,
                                       const struct top_control *control);
