#include "analysis/name_tree.h"

void name_tree_free(struct name_tree *tree)
{
    intern_free(&tree->names);
    vector_free(&tree->nodes);
    map_free(&tree->children);
}

static bool has_top(struct name_tree *tree)
{
    return tree->nodes.count || vector_resize(&tree->nodes, 1);
}

struct usp_error *name_tree_descend(struct name_tree *tree, uint32_t *node, uint32_t name)
{
    if (tree->nodes.count == NO_NODE)
        return error_new(USP_ERROR_LIMIT, "there are too many distinct stacks; use a filter");
    TRY_ALLOC(name != INTERN_NONE && has_top(tree) &&
              vector_reserve(&tree->nodes, tree->nodes.count + 1));
    bool is_new;
    struct map_entry *child = map_insert(&tree->children, (uint64_t)*node << 32 | name, &is_new);
    TRY_ALLOC(child);
    if (is_new) {
        child->value = tree->nodes.count++;
        tree->nodes.items[child->value] = (struct name_node){.parent = *node, .name = name};
    }
    *node = child->value;
    return NULL;
}

static struct usp_error *descend_root(struct name_tree *tree, uint32_t *node,
                                      const struct tree_root *root)
{
    if (root->comm)
        TRY(name_tree_descend(tree, node,
                              intern_string(&tree->names, *root->comm ? root->comm : "[unknown]")));
    if (!stack_is_truncated(root->status))
        return NULL;
    return name_tree_descend(tree, node,
                             intern_string(&tree->names, truncation_mark(root->status).text));
}

static uint32_t spell(struct name_tree *tree, const struct function *function,
                      const struct spelling *spelling)
{
    if (!spelling)
        return intern_string(&tree->names, function->name);
    CLEANUP(buffer_free) struct buffer name = {0};
    spelling->put(spelling->context, &name, function);
    const char *text = buffer_text(&name);
    return name.failed ? INTERN_NONE : intern_string(&tree->names, text);
}

static struct usp_error *add_calls(struct name_tree *tree, const struct call_tree *calls,
                                   const struct spelling *spelling)
{
    AUTO_VECTOR(uint32_t) names = {0}; /* plus 1, by function */
    AUTO_FREE uint32_t *twins = calloc(calls->nodes.count + 1, sizeof(*twins));
    TRY_ALLOC(twins && has_top(tree));
    for (size_t i = 0; i < calls->nodes.count; i++) {
        const struct tree_node *call = &calls->nodes.items[i];
        if (call->parent == NO_NODE) {
            TRY(descend_root(tree, &twins[i], &calls->roots.items[call->root]));
        } else {
            size_t function = call->function->index;
            TRY_ALLOC(function < names.count || vector_resize(&names, function + 1));
            if (!names.items[function])
                names.items[function] = spell(tree, call->function, spelling) + 1;
            twins[i] = twins[call->parent];
            TRY(name_tree_descend(tree, &twins[i], names.items[function] - 1));
        }
        name_node_add(&tree->nodes.items[twins[i]], call->weight);
    }
    return NULL;
}

static struct usp_error *advise_filter(struct usp_error *error)
{
    return usp_error_code(error) == USP_ERROR_MEMORY
               ? error_wrap(error, "cannot hold all distinct stacks (a filter makes them fewer)")
               : error;
}

struct usp_error *name_tree_build(struct name_tree *tree, struct selection *selection,
                                  unsigned splits, const struct spelling *spelling,
                                  struct totals *totals)
{
    CLEANUP(call_tree_free) struct call_tree calls = {.shape.splits = splits};
    TRY(advise_filter(call_tree_build(&calls, selection)));
    call_tree_seal(&calls);
    if (totals)
        *totals = calls.totals;
    return advise_filter(add_calls(tree, &calls, spelling));
}

struct sorting {
    const struct name_tree *tree;
    enum sibling_order order;
};

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct name_node *nodes = sorting->tree->nodes.items;
    if (sorting->order == ORDER_BY_TOTAL && nodes[a].total != nodes[b].total)
        return COMPARE(nodes[b].total, nodes[a].total);
    return strcmp(name_tree_text(sorting->tree, a), name_tree_text(sorting->tree, b));
}

struct usp_error *name_tree_finish(struct name_tree *tree, enum sibling_order order)
{
    TRY_ALLOC(has_top(tree));
    map_free(&tree->children);
    struct name_node *nodes = tree->nodes.items;
    AUTO_VECTOR(uint32_t) family = {0};
    for (size_t i = tree->nodes.count; i-- > 0;) {
        struct name_node *node = &nodes[i];
        family.count = 0;
        for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
            TRY_ALLOC(vector_push(&family, child));
        if (family.count > 1) {
            qsort_r(family.items, family.count, sizeof(*family.items), compare_siblings,
                    &(struct sorting){tree, order});
            node->first_child = family.items[0];
            for (size_t k = 0; k < family.count; k++)
                nodes[family.items[k]].next_sibling =
                    k + 1 < family.count ? family.items[k + 1] : NAME_TREE_TOP;
        }
        if (i == NAME_TREE_TOP)
            break;
        nodes[node->parent].total += node->total;
        node->next_sibling = nodes[node->parent].first_child;
        nodes[node->parent].first_child = i;
    }
    return NULL;
}

bool name_tree_step(const struct name_tree *tree, struct tree_walk *walk, bool enters)
{
    const struct name_node *nodes = tree->nodes.items;
    if (enters && nodes[walk->node].first_child) {
        *walk = (struct tree_walk){nodes[walk->node].first_child, walk->depth + 1};
        return true;
    }
    while (walk->node && !nodes[walk->node].next_sibling)
        *walk = (struct tree_walk){nodes[walk->node].parent, walk->depth - 1};
    walk->node = nodes[walk->node].next_sibling;
    return walk->node != NAME_TREE_TOP;
}

bool name_tree_path(const struct name_tree *tree, uint32_t node, name_path *path)
{
    for (path->count = 0; node != NAME_TREE_TOP; node = tree->nodes.items[node].parent)
        if (!vector_push(path, tree->nodes.items[node].name))
            return false;
    return true;
}
