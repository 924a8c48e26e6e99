/*
 * The stacks of all of a page's recordings, joined by name. A node is a function on a path of
 * functions; its sites tell apart the lines along that path. viewer/src/tree.js reads it.
 */
#pragma once

#include "analysis/filter.h"
#include "base/buffer.h"
#include "base/intern.h"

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

struct page_step {
    uint32_t frame; /* twice the function, plus one if it is inlined */
    uint32_t position;
};

struct trie_link {
    uint32_t parent, key;
    uint32_t first_child; /* or 0 */
};

/* Parents come before their children, and index 0 is the root. */
struct trie {
    VECTOR(struct trie_link) links;
    struct map later_children; /* by parent and key */
};

typedef VECTOR(uint32_t) index_list;

struct page_tree {
    struct intern_table texts, functions, positions, steps;
    struct trie nodes; /* keyed by frame */
    struct trie sites; /* keyed by step */
    index_list site_nodes;
    bool hides_inlining; /* a function is the same frame whether it was inlined or called */
};

MUST_USE struct usp_error *page_tree_init(struct page_tree *tree);
void page_tree_free(struct page_tree *tree);

/* What one scan remembers from sample to sample. It starts zeroed. */
struct page_walk {
    const struct recorded_thread *thread;
    enum stack_status status;
    index_list path; /* the last stack's sites: its root, then one for each location */
    index_list steps;
    index_list step_ends; /* by location: where its steps end, or 0 if it has none yet */
};

void page_walk_free(struct page_walk *walk);

/* Takes every sample of a scan in turn, and gives the site at which its stack ends. */
MUST_USE struct usp_error *page_tree_add(struct page_tree *tree, struct page_walk *walk,
                                         const struct recorded_sample *sample, uint32_t *site);

/* Writes the tree in preorder. `site_numbers` gets the index at which each site was written. */
MUST_USE struct usp_error *page_tree_put(const struct page_tree *tree, struct buffer *out,
                                         index_list *site_numbers);

static inline uint64_t pair_key(uint32_t upper, uint32_t lower)
{
    return (uint64_t)upper << 32 | lower;
}

static inline const struct page_step *step_at(const struct page_tree *tree, uint32_t id)
{
    return (const void *)tree->steps.keys.items[id].data;
}
