/* Two profiles side by side. Functions are matched by name, so the builds may differ. */
#pragma once

#include "analysis/name_tree.h"

enum side {
    SIDE_BEFORE,
    SIDE_AFTER,
    SIDE_COUNT
};

struct comparison_options {
    bool by_stack;
    bool by_total; /* for functions; else by self */
    /* Both sides are measured against the whole of the first, so a uniform change shows too. */
    bool is_absolute;
};

struct comparison_row {
    uint32_t subject; /* in the tree: the id of a name, or with `by_stack` a node */
    uint32_t rank;    /* by name; it settles ties */
    uint64_t weights[SIDE_COUNT];
    double percents[SIDE_COUNT];
};

struct comparison {
    struct name_tree tree;
    struct totals totals[SIDE_COUNT];
    VECTOR(struct comparison_row) rows; /* the largest change first, up or down */
};

static inline double row_change(const struct comparison_row *row)
{
    return row->percents[SIDE_AFTER] - row->percents[SIDE_BEFORE];
}

/* Fills a zeroed comparison. */
MUST_USE struct usp_error *comparison_build(struct comparison *comparison,
                                            struct selection *const selections[SIDE_COUNT],
                                            const struct comparison_options *options);
void comparison_free(struct comparison *comparison);
