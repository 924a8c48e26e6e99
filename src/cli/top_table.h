/* The functions of a live recording by weight, in which older samples fade. */
#pragma once

#include "analysis/live_reader.h"

struct top_row {
    const struct function *function;
    double self, total;
};

struct top_event {
    const char *name;
    uint64_t samples, cut_stacks;
    double weight;
    VECTOR(struct top_row) rows; /* by function index */
};

struct top_table {
    struct live_reader reader;       /* takes the chunks */
    VECTOR(struct top_event) events; /* by index */
    VECTOR(uint64_t) last_counted;   /* by function: the sample, so that recursion counts once */
    uint64_t samples;
};

void top_table_start(struct top_table *table, const struct filter *filter);
/* Multiplies the weights by `fade` and counts new samples: all if `is_last`, else the named. */
MUST_USE struct usp_error *top_table_update(struct top_table *table, double fade, bool is_last);
/* Forgets the weights. */
void top_table_reset(struct top_table *table);
void top_table_free(struct top_table *table);

struct top_view {
    size_t event; /* the first from here on that has samples is shown */
    bool sorts_by_total;
    size_t row_limit;
};

/* The index of the event that the view shows, if there is any. */
size_t top_table_shown_event(const struct top_table *table, const struct top_view *view);
/* Appends a line of totals, a line of headings, and the rows. */
MUST_USE struct usp_error *top_table_put(const struct top_table *table, const struct top_view *view,
                                         struct buffer *out);
