#include "view/page_tree.h"

#include "analysis/call_tree.h"
#include "view/page_encoding.h"

struct named_frame {
    enum function_kind kind;
    const char *name, *detail;
    bool lacks_symbol, is_inlined;
    const char *file;
    uint32_t line;
};

static struct usp_error *intern_step(struct page_tree *tree, struct named_frame named, uint32_t *id)
{
    struct page_function function = {named.kind, named.lacks_symbol,
                                     intern_string(&tree->texts, named.name),
                                     intern_string(&tree->texts, named.detail ?: "")};
    struct page_position position = {intern_string(&tree->texts, named.file ?: ""), named.line};
    TRY_ALLOC(function.name != INTERN_NONE && function.detail != INTERN_NONE &&
              position.file != INTERN_NONE);
    uint32_t function_id = intern(&tree->functions, &function, sizeof(function));
    struct page_step step = {function_id * 2 + (named.is_inlined && !tree->hides_inlining),
                             intern(&tree->positions, &position, sizeof(position))};
    TRY_ALLOC(function_id != INTERN_NONE && step.position != INTERN_NONE);
    *id = intern(&tree->steps, &step, sizeof(step));
    TRY_ALLOC(*id != INTERN_NONE);
    return NULL;
}

/*
 * Finds the child with this key, or adds it. Most parents have one child, so only further ones are
 * hashed, and a walk down a stack mostly reads memory in order.
 */
static struct usp_error *find_child(struct trie *trie, uint32_t parent, uint32_t key,
                                    uint32_t *child)
{
    uint32_t first = trie->links.items[parent].first_child, fresh = trie->links.count;
    if (!first) {
        *child = trie->links.items[parent].first_child = fresh;
    } else if (trie->links.items[first].key == key) {
        *child = first;
    } else {
        bool is_new;
        struct map_entry *entry = map_insert(&trie->later_children, pair_key(parent, key), &is_new);
        TRY_ALLOC(entry);
        if (is_new)
            entry->value = fresh;
        *child = entry->value;
    }
    TRY_ALLOC(*child != fresh || vector_push(&trie->links, (struct trie_link){parent, key}));
    return NULL;
}

/* Moves `site` to its child by a step. */
static struct usp_error *descend(struct page_tree *tree, uint32_t *site, uint32_t step_id)
{
    uint32_t parent = *site;
    TRY(find_child(&tree->sites, parent, step_id, site));
    if (*site < tree->site_nodes.count)
        return NULL;
    if (*site == PAGE_MAX_SITES)
        return page_too_large(PAGE_MAX_SITES, "distinct frames");
    uint32_t node = 0;
    TRY(find_child(&tree->nodes, tree->site_nodes.items[parent], step_at(tree, step_id)->frame,
                   &node));
    TRY_ALLOC(vector_push(&tree->site_nodes, node));
    return NULL;
}

static struct usp_error *descend_by_name(struct page_tree *tree, uint32_t *site,
                                         struct named_frame named)
{
    uint32_t step;
    TRY(intern_step(tree, named, &step));
    return descend(tree, site, step);
}

/* Stacks start as folded ones do: the thread's name, then why the stack is cut if it is. */
static struct usp_error *add_root(struct page_tree *tree, const struct recorded_sample *sample,
                                  uint32_t *site)
{
    const char *comm = *sample->thread->info.comm ? sample->thread->info.comm : "[unknown]";
    *site = 0;
    TRY(descend_by_name(tree, site, (struct named_frame){FUNCTION_THREAD, comm}));
    if (!stack_is_truncated(sample->status))
        return NULL;
    struct truncation_mark mark = truncation_mark(sample->status);
    struct named_frame cut = {FUNCTION_CUT, mark.text, stack_status_advice(sample->status)};
    return descend_by_name(tree, site, cut);
}

static struct named_frame name_position(const struct location *location, uint32_t index)
{
    const struct position *position = &location->positions[index];
    const struct function *function = position->function;
    enum binary_kind kind = location->binary->info.kind;
    return (struct named_frame){
        .kind = kind == BINARY_KERNEL ? FUNCTION_KERNEL
                : kind == BINARY_JIT  ? FUNCTION_JIT
                                      : FUNCTION_USER,
        .name = function->name,
        .detail = function->module ?: function->binary->name,
        .lacks_symbol = !function->is_named,
        .is_inlined = index > 0,
        .file = position->file,
        .line = position->line,
    };
}

/* A location's steps are worked out once, since its names may be long. */
static struct usp_error *find_steps(struct page_tree *tree, struct page_walk *walk,
                                    const struct location *location, const uint32_t **steps)
{
    if (location->index >= walk->step_ends.count)
        TRY_ALLOC(vector_resize(&walk->step_ends, location->index + 1));
    uint32_t *end = &walk->step_ends.items[location->index];
    if (!*end) {
        for (uint32_t i = 0; i < location->position_count; i++) {
            uint32_t step;
            TRY(intern_step(tree, name_position(location, i), &step));
            TRY_ALLOC(vector_push(&walk->steps, step));
        }
        *end = walk->steps.count;
    }
    *steps = &walk->steps.items[*end - location->position_count];
    return NULL;
}

struct usp_error *page_tree_add(struct page_tree *tree, struct page_walk *walk,
                                const struct recorded_sample *sample, uint32_t *site)
{
    bool has_same_root = sample->thread == walk->thread && sample->status == walk->status;
    uint32_t depth = has_same_root ? sample->shared_depth : 0;
    TRY_ALLOC(vector_resize(&walk->path, sample->depth + 1));
    if (!has_same_root)
        TRY(add_root(tree, sample, &walk->path.items[0]));
    walk->thread = sample->thread;
    walk->status = sample->status;

    for (*site = walk->path.items[depth]; depth < sample->depth; depth++) {
        const uint32_t *steps;
        TRY(find_steps(tree, walk, sample->stack[depth], &steps));
        for (uint32_t i = 0; i < sample->stack[depth]->position_count; i++)
            TRY(descend(tree, site, steps[i]));
        walk->path.items[depth + 1] = *site;
    }
    return NULL;
}

void page_walk_free(struct page_walk *walk)
{
    vector_free(&walk->path);
    vector_free(&walk->steps);
    vector_free(&walk->step_ends);
}

struct usp_error *page_tree_init(struct page_tree *tree)
{
    uint32_t step;
    TRY(intern_step(tree, (struct named_frame){FUNCTION_ROOT, "all"}, &step));
    TRY_ALLOC(vector_resize(&tree->nodes.links, 1) && vector_resize(&tree->sites.links, 1) &&
              vector_resize(&tree->site_nodes, 1));
    return NULL;
}

static void trie_free(struct trie *trie)
{
    vector_free(&trie->links);
    map_free(&trie->later_children);
}

void page_tree_free(struct page_tree *tree)
{
    intern_free(&tree->texts);
    intern_free(&tree->functions);
    intern_free(&tree->positions);
    intern_free(&tree->steps);
    trie_free(&tree->nodes);
    trie_free(&tree->sites);
    vector_free(&tree->site_nodes);
}
