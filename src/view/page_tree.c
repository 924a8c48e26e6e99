#include "view/page_tree.h"

#include "view/page_encoding.h"

struct step {
    uint32_t frame, position;
};

/* The steps of each location of one recording, worked out once: its names may be long. */
struct step_cache {
    struct map first_by_location;
    index_list steps;
};

static void step_cache_free(struct step_cache *cache)
{
    map_free(&cache->first_by_location);
    vector_free(&cache->steps);
}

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
    struct step step = {function_id * 2 + named.is_inlined,
                        intern(&tree->positions, &position, sizeof(position))};
    TRY_ALLOC(function_id != INTERN_NONE && step.position != INTERN_NONE);
    *id = intern(&tree->steps, &step, sizeof(step));
    TRY_ALLOC(*id != INTERN_NONE);
    return NULL;
}

/* Moves `site` to its child by a step, which is added if it is new. */
static struct usp_error *descend(struct page_tree *tree, uint32_t *site, uint32_t step_id)
{
    bool is_new;
    struct map_entry *child = map_insert(&tree->site_by_step, pair_key(*site, step_id), &is_new);
    TRY_ALLOC(child);
    if (is_new) {
        if (tree->sites.count == PAGE_MAX_SITES)
            return page_too_large();
        const struct step *step = (const void *)tree->steps.keys.items[step_id].data;
        uint32_t caller = tree->sites.items[*site].node;
        struct map_entry *node =
            map_insert(&tree->node_by_frame, pair_key(caller, step->frame), &is_new);
        TRY_ALLOC(node);
        if (is_new) {
            node->value = tree->nodes.count;
            TRY_ALLOC(vector_push(&tree->nodes, (struct page_node){caller, step->frame}));
        }
        child->value = tree->sites.count;
        TRY_ALLOC(
            vector_push(&tree->sites, (struct page_site){*site, node->value, step->position}));
    }
    *site = child->value;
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
static struct usp_error *add_root(struct page_tree *tree, const struct tree_root *root,
                                  uint32_t *site)
{
    *site = 0;
    TRY(descend_by_name(tree, site, (struct named_frame){FUNCTION_THREAD, root->comm}));
    if (!stack_is_truncated(root->status))
        return NULL;
    char label[64];
    snprintf(label, sizeof(label), "[truncated: %s]", stack_status_name(root->status));
    struct named_frame cut = {FUNCTION_CUT, label, stack_status_advice(root->status)};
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

static struct usp_error *add_location(struct page_tree *tree, struct step_cache *cache,
                                      const struct location *location, uint32_t *site)
{
    bool is_new;
    struct map_entry *first = map_insert(&cache->first_by_location, (uintptr_t)location, &is_new);
    TRY_ALLOC(first);
    if (is_new) {
        first->value = cache->steps.count;
        TRY_ALLOC(vector_resize(&cache->steps, cache->steps.count + location->position_count));
    }
    for (uint32_t i = 0; i < location->position_count; i++) {
        uint32_t *step = &cache->steps.items[first->value + i];
        if (is_new)
            TRY(intern_step(tree, name_position(location, i), step));
        TRY(descend(tree, site, *step));
    }
    return NULL;
}

struct usp_error *page_tree_graft(struct page_tree *tree, const struct call_tree *calls,
                                  index_list *sites)
{
    CLEANUP(step_cache_free) struct step_cache cache = {0};
    TRY_ALLOC(vector_resize(sites, calls->nodes.count));
    for (size_t i = 0; i < calls->nodes.count; i++) {
        const struct tree_node *node = &calls->nodes.items[i];
        if (node->parent == NO_NODE) {
            TRY(add_root(tree, &calls->roots.items[node->root], &sites->items[i]));
        } else {
            sites->items[i] = sites->items[node->parent];
            TRY(add_location(tree, &cache, node->location, &sites->items[i]));
        }
    }
    return NULL;
}

struct usp_error *page_tree_init(struct page_tree *tree)
{
    uint32_t step;
    TRY(intern_step(tree, (struct named_frame){FUNCTION_ROOT, "all"}, &step));
    TRY_ALLOC(vector_resize(&tree->nodes, 1) && vector_resize(&tree->sites, 1));
    return NULL;
}

void page_tree_free(struct page_tree *tree)
{
    intern_free(&tree->texts);
    intern_free(&tree->functions);
    intern_free(&tree->positions);
    intern_free(&tree->steps);
    vector_free(&tree->nodes);
    vector_free(&tree->sites);
    map_free(&tree->node_by_frame);
    map_free(&tree->site_by_step);
}
