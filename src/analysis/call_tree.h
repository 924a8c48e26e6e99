/* Samples added up by stack. A zeroed tree with its `shape` set is empty. */
#pragma once

#include "analysis/filter.h"
#include "analysis/totals.h"
#include "base/intern.h"

#define NO_NODE UINT32_MAX

/* What keeps stacks apart besides their frames and their status. */
enum tree_split {
    SPLIT_EVENT = 1 << 0,
    SPLIT_COMM = 1 << 1,
    SPLIT_THREAD = 1 << 2,
    SPLIT_WAIT = 1 << 3,
};

struct tree_shape {
    unsigned splits;
    /* A node for each location, inlines and all, rather than for each function. */
    bool by_location;
};

/* What is not split by is NULL or 0. */
struct tree_root {
    const struct recorded_event *event;
    const struct recorded_thread *thread;
    const char *comm;
    enum wait_state wait;
    enum stack_status status; /* STACK_COMPLETE stands for all that are not truncated */
};

struct truncation_mark {
    char text[64];
};

/* "[truncated: REASON]", which stands in for the missing frames of a cut stack. */
static inline struct truncation_mark truncation_mark(enum stack_status status)
{
    struct truncation_mark mark;
    snprintf(mark.text, sizeof(mark.text), "[truncated: %s]", stack_status_name(status));
    return mark;
}

struct tree_node {
    uint32_t parent; /* a lower index; NO_NODE for a root */
    uint32_t root;   /* the index in `roots` */
    union {          /* NULL for a root */
        const struct function *function;
        const struct location *location;
    };
    uint64_t weight, count; /* of the samples whose stack ends here */
};

struct call_tree {
    struct tree_shape shape;
    VECTOR(struct tree_node) nodes;
    VECTOR(struct tree_root) roots;
    uint64_t weight, count;
    struct totals totals;
    struct tree_index *index; /* private */
};

/*
 * Adds a sample; `node`, which may be NULL, gets where its stack ends and so identifies the stack.
 * Relies on `shared_depth`: pass every sample of a scan, or zero that after skipping one.
 */
MUST_USE struct usp_error *call_tree_add(struct call_tree *tree,
                                         const struct recorded_sample *sample, uint32_t *node);
/* Adds all selected samples, using all cores. The order of nodes may differ from run to run. */
MUST_USE struct usp_error *call_tree_build(struct call_tree *tree, struct selection *selection);
/* Frees what only adding needs. */
void call_tree_seal(struct call_tree *tree);
void call_tree_free(struct call_tree *tree);
