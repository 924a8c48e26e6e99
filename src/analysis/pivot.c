#include "analysis/pivot.h"

#include "analysis/patterns.h"

static struct usp_error *match_names(const struct intern_table *names, const char *text,
                                     const char *option, bool *matches)
{
    CLEANUP(pattern_free) struct pattern pattern = {0};
    if (text)
        TRY(pattern_compile(&pattern, text, option));
    for (size_t i = 0; i < names->keys.count; i++)
        matches[i] = !text || pattern_matches(&pattern, intern_text(names, i));
    return NULL;
}

/* `twins` gets each node's twin in the new tree, or the top if no caller matches. */
static struct usp_error *copy_callees(struct name_tree *pivoted, const struct name_tree *tree,
                                      const bool *matches, uint32_t *twins)
{
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct name_node *node = &tree->nodes.items[i];
        twins[i] = twins[node->parent];
        if (twins[i] == NAME_TREE_TOP && !matches[node->name])
            continue;
        TRY(name_tree_descend(pivoted, &twins[i], node->name));
        name_node_add(&pivoted->nodes.items[twins[i]], node->self);
    }
    return NULL;
}

/* `nearest` gets the innermost match at or above each node, or the top. */
static struct usp_error *copy_callers(struct name_tree *pivoted, const struct name_tree *tree,
                                      const bool *matches, uint32_t *nearest)
{
    const struct name_node *nodes = tree->nodes.items;
    AUTO_FREE uint64_t *weights = calloc(tree->nodes.count, sizeof(*weights));
    TRY_ALLOC(weights);
    for (size_t i = 1; i < tree->nodes.count; i++) {
        nearest[i] = matches[nodes[i].name] ? i : nearest[nodes[i].parent];
        weights[nearest[i]] += nodes[i].self;
    }
    for (size_t i = 1; i < tree->nodes.count; i++) {
        if (!weights[i])
            continue;
        uint32_t twin = NAME_TREE_TOP;
        TRY(name_tree_descend(pivoted, &twin, nodes[i].name));
        pivoted->nodes.items[twin].self += nodes[i].self;
        for (uint32_t at = nodes[i].parent; at != NAME_TREE_TOP; at = nodes[at].parent)
            TRY(name_tree_descend(pivoted, &twin, nodes[at].name));
        pivoted->nodes.items[twin].total += weights[i];
    }
    return NULL;
}

struct usp_error *name_tree_pivot(struct name_tree *pivoted, struct name_tree *tree,
                                  enum pivot_direction direction, const char *pattern,
                                  const char *option)
{
    map_free(&tree->children);
    AUTO_FREE bool *matches = calloc(tree->names.keys.count + 1, sizeof(*matches));
    AUTO_FREE uint32_t *by_node = calloc(tree->nodes.count + 1, sizeof(*by_node));
    TRY_ALLOC(matches && by_node);
    TRY(match_names(&tree->names, pattern, option, matches));
    pivoted->names = tree->names;
    tree->names = (struct intern_table){0};
    return direction == PIVOT_CALLEES ? copy_callees(pivoted, tree, matches, by_node)
                                      : copy_callers(pivoted, tree, matches, by_node);
}
