/* A tree seen from the functions that match a pattern. Each stack counts once. */
#pragma once

#include "analysis/name_tree.h"

enum pivot_direction {
    PIVOT_CALLEES, /* down from the outermost match of each stack */
    PIVOT_CALLERS, /* up from the innermost; only the matches have a `self` */
};

/*
 * Fills a zeroed tree from one that may be unfinished, and takes its names. A NULL pattern matches
 * every function. `option` is what messages call the pattern.
 */
MUST_USE struct usp_error *name_tree_pivot(struct name_tree *pivoted, struct name_tree *tree,
                                           enum pivot_direction direction, const char *pattern,
                                           const char *option);
