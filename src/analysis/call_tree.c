#include "analysis/call_tree.h"

#include "analysis/scan.h"

struct tree_index {
    struct map children;           /* node by parent and function or location index */
    struct intern_table root_keys; /* their ids are indexes in `roots` */
    VECTOR(uint32_t) root_nodes;
    /* The last sample's root, and the node after each of its frames; path[0] is the root's. */
    struct tree_root root;
    VECTOR(uint32_t) path;
};

void call_tree_seal(struct call_tree *tree)
{
    if (tree->index) {
        map_free(&tree->index->children);
        intern_free(&tree->index->root_keys);
        vector_free(&tree->index->root_nodes);
        vector_free(&tree->index->path);
    }
    free(TAKE(tree->index));
}

void call_tree_free(struct call_tree *tree)
{
    call_tree_seal(tree);
    vector_free(&tree->nodes);
    vector_free(&tree->roots);
    *tree = (struct call_tree){.shape = tree->shape};
}

static struct usp_error *reserve_node(struct call_tree *tree)
{
    if (tree->nodes.count == NO_NODE)
        return error_new(USP_ERROR_LIMIT, "there are too many distinct stacks; use a filter");
    TRY_ALLOC(vector_reserve(&tree->nodes, tree->nodes.count + 1));
    return NULL;
}

static struct usp_error *find_root(struct call_tree *tree, const struct tree_root *root,
                                   uint32_t *node)
{
    if (!tree->index)
        TRY_ALLOC(tree->index = calloc(1, sizeof(*tree->index)));
    struct tree_index *index = tree->index;
    TRY(reserve_node(tree));
    TRY_ALLOC(vector_reserve(&tree->roots, tree->roots.count + 1) &&
              vector_reserve(&index->root_nodes, tree->roots.count + 1));
    uint32_t id = intern(&index->root_keys, root, sizeof(*root));
    TRY_ALLOC(id != INTERN_NONE);
    if (id == tree->roots.count) {
        tree->roots.items[tree->roots.count++] = *root;
        index->root_nodes.items[index->root_nodes.count++] = tree->nodes.count;
        tree->nodes.items[tree->nodes.count++] = (struct tree_node){.parent = NO_NODE, .root = id};
    }
    *node = index->root_nodes.items[id];
    return NULL;
}

/* Moves `*node` to its child for `wanted`, whose function or location has the index `key`. */
static struct usp_error *descend(struct call_tree *tree, uint32_t *node, uint32_t key,
                                 struct tree_node wanted)
{
    uint64_t edge = (uint64_t)*node << 32 | key;
    const struct map_entry *entry = map_find(&tree->index->children, edge);
    if (LIKELY(entry)) {
        *node = entry->value;
        return NULL;
    }
    TRY(reserve_node(tree));
    TRY_ALLOC(map_put(&tree->index->children, edge, tree->nodes.count));
    wanted.parent = *node;
    wanted.root = tree->nodes.items[*node].root;
    *node = tree->nodes.count++;
    tree->nodes.items[*node] = wanted;
    return NULL;
}

static struct usp_error *descend_location(struct call_tree *tree, uint32_t *node,
                                          const struct location *location)
{
    if (tree->shape.by_location)
        return descend(tree, node, location->index, (struct tree_node){.location = location});
    for (uint32_t i = 0; i < location->position_count; i++) {
        const struct function *function = location->positions[i].function;
        TRY(descend(tree, node, function->index, (struct tree_node){.function = function}));
    }
    return NULL;
}

static void add_weight(struct call_tree *tree, uint32_t node, uint64_t weight, uint64_t count)
{
    tree->nodes.items[node].weight += weight;
    tree->nodes.items[node].count += count;
    tree->weight += weight;
    tree->count += count;
}

struct usp_error *call_tree_add(struct call_tree *tree, const struct recorded_sample *sample,
                                uint32_t *end)
{
    unsigned splits = tree->shape.splits;
    struct tree_root root = {
        .event = splits & SPLIT_EVENT ? sample->event : NULL,
        .thread = splits & SPLIT_THREAD ? sample->thread : NULL,
        .comm = splits & (SPLIT_COMM | SPLIT_THREAD) ? sample->thread->info.comm : NULL,
        .wait = splits & SPLIT_WAIT ? sample->wait : WAIT_NONE,
        .status = stack_is_truncated(sample->status) ? sample->status : STACK_COMPLETE,
    };
    uint32_t depth = 0, node;
    if (tree->index && tree->index->path.count &&
        !memcmp(&root, &tree->index->root, sizeof(root))) {
        depth = MIN(sample->shared_depth, tree->index->path.count - 1);
        node = tree->index->path.items[depth];
    } else {
        TRY(find_root(tree, &root, &node));
    }
    struct tree_index *index = tree->index;
    index->root = root;
    index->path.count = 0;
    TRY_ALLOC(vector_reserve(&index->path, sample->depth + 1));
    for (index->path.items[depth] = node; depth < sample->depth; index->path.items[++depth] = node)
        TRY(descend_location(tree, &node, sample->stack[depth]));
    index->path.count = sample->depth + 1;
    add_weight(tree, node, sample->weight, sample->count);
    totals_add_sample(&tree->totals, sample);
    if (end)
        *end = node;
    return NULL;
}

static struct usp_error *merge_into(struct call_tree *tree, const struct call_tree *other)
{
    AUTO_FREE uint32_t *twins = calloc(other->nodes.count + 1, sizeof(*twins));
    TRY_ALLOC(twins);
    for (size_t i = 0; i < other->nodes.count; i++) {
        const struct tree_node *node = &other->nodes.items[i];
        if (node->parent == NO_NODE) {
            TRY(find_root(tree, &other->roots.items[node->root], &twins[i]));
        } else {
            twins[i] = twins[node->parent];
            TRY(descend(tree, &twins[i],
                        tree->shape.by_location ? node->location->index : node->function->index,
                        (struct tree_node){.function = node->function}));
        }
        add_weight(tree, twins[i], node->weight, node->count);
    }
    totals_add(&tree->totals, &other->totals);
    return NULL;
}

static struct usp_error *add_sample(void *tree, const struct recorded_sample *sample)
{
    return call_tree_add(tree, sample, NULL);
}

struct usp_error *call_tree_build(struct call_tree *tree, struct selection *selection)
{
    struct part {
        struct call_tree tree;
        char keeps_workers_apart[64];
    };
    unsigned count = scan_worker_count(selection);
    AUTO_FREE struct part *parts = calloc(count, sizeof(*parts));
    TRY_ALLOC(parts);
    for (unsigned i = 0; i < count; i++)
        parts[i].tree = i ? (struct call_tree){.shape = tree->shape} : *tree;
    struct usp_error *error = scan_in_parallel(selection, add_sample, parts, sizeof(*parts), count);
    *tree = parts[0].tree;
    for (unsigned i = 1; i < count; i++) {
        call_tree_seal(&parts[i].tree);
        if (!error)
            error = merge_into(tree, &parts[i].tree);
        call_tree_free(&parts[i].tree);
    }
    return error;
}
