/*
 * Stacks by name alone, in a fixed order: the same samples give the same tree on any number of
 * cores. A zeroed tree is empty.
 */
#pragma once

#include "analysis/call_tree.h"

/* It has no name. Being nobody's child or sibling, it also ends lists and walks. */
#define NAME_TREE_TOP 0

struct name_node {
    uint32_t parent; /* a lower index */
    uint32_t name;   /* an id in `names` */
    uint64_t self;
    uint64_t total; /* until name_tree_finish, only of the stacks that end here */
    uint32_t first_child, next_sibling;
};

struct name_tree {
    struct intern_table names;
    VECTOR(struct name_node) nodes;
    struct map children;
};

/* Appends what a function is called in the tree. */
struct spelling {
    void (*put)(void *context, struct buffer *out, const struct function *function);
    void *context;
};

static inline void name_node_add(struct name_node *node, uint64_t weight)
{
    node->self += weight;
    node->total += weight;
}

/* Moves `*node` to its child of this name, which is added if it is new. */
MUST_USE struct usp_error *name_tree_descend(struct name_tree *tree, uint32_t *node, uint32_t name);
/*
 * Adds the stacks of all selected samples, each below its COMM if split by that, and then below
 * `[truncated: REASON]` if it is cut. `spelling` and `totals` may be NULL.
 */
MUST_USE struct usp_error *name_tree_build(struct name_tree *tree, struct selection *selection,
                                           unsigned splits, const struct spelling *spelling,
                                           struct totals *totals);

enum sibling_order {
    ORDER_BY_NAME,
    ORDER_BY_TOTAL, /* falling, then by name */
};

/* Works out totals and links children. Nothing can be added afterwards. */
MUST_USE struct usp_error *name_tree_finish(struct name_tree *tree, enum sibling_order order);
void name_tree_free(struct name_tree *tree);

static inline const char *name_tree_text(const struct name_tree *tree, uint32_t node)
{
    return intern_text(&tree->names, tree->nodes.items[node].name);
}

/* Callers before their callees. Zeroed, it stands at the top. */
struct tree_walk {
    uint32_t node;
    uint32_t depth; /* 1 for the top's children */
};

/* Goes to the next node of a finished tree, below this one only if `enters`; false at the end. */
bool name_tree_step(const struct name_tree *tree, struct tree_walk *walk, bool enters);

/* Puts the names from the node up to the top, innermost first, in `path`. */
typedef VECTOR(uint32_t) name_path;
MUST_USE bool name_tree_path(const struct name_tree *tree, uint32_t node, name_path *path);
