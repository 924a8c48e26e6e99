/*
 * The stacks of all of a page's recordings, joined by name. A node is a function on a path of
 * functions; its sites tell apart the lines along that path. viewer/src/tree.js reads it.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/buffer.h"

#define PAGE_MAX_SITES 20000000

enum function_kind {
    FUNCTION_ROOT,
    FUNCTION_THREAD,
    FUNCTION_CUT,
    FUNCTION_USER,
    FUNCTION_KERNEL,
    FUNCTION_JIT,
};

struct page_function {
    uint16_t kind;
    uint16_t lacks_symbol;
    uint32_t name, detail; /* texts; the detail is the binary's name, or why a stack was cut */
};

struct page_position {
    uint32_t file, line;
};

/* A frame is twice its function, plus one if it is inlined. */
struct page_node {
    uint32_t parent, frame;
};

struct page_site {
    uint32_t parent, node, position;
};

/* Parents come before their children, and index 0 is the root. */
struct page_tree {
    struct intern_table texts, functions, positions;
    struct intern_table steps; /* pairs of a frame and a position */
    VECTOR(struct page_node) nodes;
    VECTOR(struct page_site) sites;
    struct map node_by_frame, site_by_step; /* keyed with the parent in the upper half */
};

typedef VECTOR(uint32_t) index_list;

MUST_USE struct usp_error *page_tree_init(struct page_tree *tree);
void page_tree_free(struct page_tree *tree);

/* Adds a tree made by location and split by comm. `sites` gets the site of each of its nodes. */
MUST_USE struct usp_error *page_tree_graft(struct page_tree *tree, const struct call_tree *calls,
                                           index_list *sites);

/* Writes the tree in preorder. `site_numbers` gets the index at which each site was written. */
MUST_USE struct usp_error *page_tree_put(const struct page_tree *tree, struct buffer *out,
                                         index_list *site_numbers);

static inline uint64_t pair_key(uint32_t upper, uint32_t lower)
{
    return (uint64_t)upper << 32 | lower;
}
