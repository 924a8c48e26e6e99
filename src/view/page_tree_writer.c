/* Puts a page's tree in preorder, siblings by name, and writes it a column at a time. */
#include "symbols/short_name.h"
#include "view/page_encoding.h"
#include "view/page_tree.h"

struct tree_order {
    index_list numbers;     /* by node: its place in preorder */
    index_list nodes;       /* by place */
    index_list first_sites; /* by place, with one more at the end */
    index_list sites;       /* by place of site */
};

static void tree_order_free(struct tree_order *order)
{
    vector_free(&order->numbers);
    vector_free(&order->nodes);
    vector_free(&order->first_sites);
    vector_free(&order->sites);
}

static const struct page_function *function_of(const struct page_tree *tree, uint32_t frame)
{
    return (const void *)tree->functions.keys.items[frame / 2].data;
}

/* Brings siblings together, parents in rising order. */
static int compare_nodes(const void *left, const void *right, void *context)
{
    const struct page_tree *tree = context;
    const struct trie_link *a = &tree->nodes.links.items[*(const uint32_t *)left];
    const struct trie_link *b = &tree->nodes.links.items[*(const uint32_t *)right];
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    return strcmp(intern_text(&tree->texts, function_of(tree, a->key)->name),
                  intern_text(&tree->texts, function_of(tree, b->key)->name))
               ?: COMPARE(a->key, b->key);
}

/* Without recursion, since a stack may be as deep as MAX_STACK_DEPTH before its inlines. */
static struct usp_error *order_nodes(const struct page_tree *tree, struct tree_order *order)
{
    size_t count = tree->nodes.links.count;
    CLEANUP(vector_free) index_list sizes = {0};
    TRY_ALLOC(vector_resize(&sizes, count) && vector_resize(&order->numbers, count) &&
              vector_resize(&order->nodes, count));
    uint32_t *numbers = order->numbers.items, *nodes = order->nodes.items;
    for (uint32_t node = count - 1; node > 0; node--) {
        sizes.items[tree->nodes.links.items[node].parent] += ++sizes.items[node];
        nodes[node] = node;
    }
    qsort_r(nodes + 1, count - 1, sizeof(*nodes), compare_nodes, (void *)tree);

    uint32_t parent = 0, next = 1;
    for (size_t i = 1; i < count; i++) {
        if (tree->nodes.links.items[nodes[i]].parent != parent) {
            parent = tree->nodes.links.items[nodes[i]].parent;
            next = numbers[parent] + 1;
        }
        numbers[nodes[i]] = next;
        next += sizes.items[nodes[i]];
    }
    for (uint32_t node = 0; node < count; node++)
        nodes[numbers[node]] = node;
    return NULL;
}

static struct usp_error *order_sites(const struct page_tree *tree, struct tree_order *order,
                                     index_list *site_numbers)
{
    size_t count = tree->sites.links.count;
    TRY_ALLOC(vector_resize(&order->first_sites, tree->nodes.links.count + 1) &&
              vector_resize(&order->sites, count) && vector_resize(site_numbers, count));
    uint32_t *firsts = order->first_sites.items;
    vector_each(node, &tree->site_nodes)
        firsts[order->numbers.items[*node]]++;
    for (size_t place = 1; place <= tree->nodes.links.count; place++)
        firsts[place] += firsts[place - 1];
    for (size_t site = count; site-- > 0;) {
        uint32_t number = --firsts[order->numbers.items[tree->site_nodes.items[site]]];
        site_numbers->items[site] = number;
        order->sites.items[number] = site;
    }
    return NULL;
}

/* The values that each function has been seen with. It has few, so their indexes are small. */
struct familiar_values {
    struct map indexes, counts;
};

static void familiar_values_free(struct familiar_values *seen)
{
    map_free(&seen->indexes);
    map_free(&seen->counts);
}

/* The value's index, and the value too if it is new to this frame's function. */
static struct usp_error *put_familiar(struct buffer *out, struct familiar_values *seen,
                                      uint32_t frame, uint32_t value)
{
    bool is_new;
    struct map_entry *index = map_insert(&seen->indexes, pair_key(frame / 2, value), &is_new);
    TRY_ALLOC(index);
    if (is_new) {
        struct map_entry *count = map_insert(&seen->counts, frame / 2, NULL);
        TRY_ALLOC(count);
        index->value = count->value++;
    }
    buffer_put_varint(out, index->value);
    if (is_new)
        buffer_put_varint(out, value);
    return NULL;
}

/* Empty if it would be the name itself. */
static void put_label(const char *name, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer label = {0};
    put_short_name(&label, name);
    page_put_text(out, strcmp(buffer_text(&label), name) != 0 ? buffer_text(&label) : "");
    out->failed |= label.failed;
}

static void put_names(const struct page_tree *tree, struct buffer *out)
{
    buffer_put_varint(out, tree->texts.keys.count);
    vector_each(text, &tree->texts.keys)
        page_put_text(out, (const char *)text->data);
    buffer_put_varint(out, tree->functions.keys.count);
    vector_each(key, &tree->functions.keys) {
        const struct page_function *function = (const void *)key->data;
        buffer_put_varint(out, function->kind);
        buffer_put_varint(out, function->lacks_symbol);
        buffer_put_varint(out, function->name);
        buffer_put_varint(out, function->detail);
        put_label(function->kind >= FUNCTION_USER ? intern_text(&tree->texts, function->name) : "",
                  out);
    }
    buffer_put_varint(out, tree->positions.keys.count);
    vector_each(key, &tree->positions.keys) {
        const struct page_position *position = (const void *)key->data;
        buffer_put_varint(out, position->file);
        buffer_put_varint(out, position->line);
    }
}

static struct usp_error *put_nodes(const struct page_tree *tree, const struct tree_order *order,
                                   struct buffer *out)
{
    const struct trie_link *nodes = tree->nodes.links.items;
    const uint32_t *ordered = order->nodes.items;
    /* The shape: how far to climb from the node before to reach each one's parent. */
    for (size_t i = 1; i < tree->nodes.links.count; i++) {
        uint32_t climbs = 0;
        for (uint32_t at = ordered[i - 1]; at != nodes[ordered[i]].parent; at = nodes[at].parent)
            climbs++;
        buffer_put_varint(out, climbs);
    }
    CLEANUP(familiar_values_free) struct familiar_values callees = {0};
    for (size_t i = 1; i < tree->nodes.links.count; i++) {
        const struct trie_link *node = &nodes[ordered[i]];
        TRY(put_familiar(out, &callees, nodes[node->parent].key, node->key));
    }
    return NULL;
}

static struct usp_error *put_sites(const struct page_tree *tree, const struct tree_order *order,
                                   const index_list *site_numbers, struct buffer *out)
{
    const struct trie_link *sites = tree->sites.links.items;
    const uint32_t *firsts = order->first_sites.items;
    for (size_t place = 0; place < tree->nodes.links.count; place++)
        buffer_put_varint(out, firsts[place + 1] - firsts[place]);
    for (size_t i = 1; i < tree->sites.links.count; i++) {
        uint32_t parent = sites[order->sites.items[i]].parent;
        uint32_t first_sibling = firsts[order->numbers.items[tree->site_nodes.items[parent]]];
        buffer_put_varint(out, site_numbers->items[parent] - first_sibling);
    }
    CLEANUP(familiar_values_free) struct familiar_values lines = {0};
    for (size_t i = 1; i < tree->sites.links.count; i++) {
        const struct page_step *step = step_at(tree, sites[order->sites.items[i]].key);
        TRY(put_familiar(out, &lines, step->frame, step->position));
    }
    return NULL;
}

struct usp_error *page_tree_put(const struct page_tree *tree, struct buffer *out,
                                index_list *site_numbers)
{
    CLEANUP(tree_order_free) struct tree_order order = {0};
    TRY(order_nodes(tree, &order));
    TRY(order_sites(tree, &order, site_numbers));
    put_names(tree, out);
    buffer_put_varint(out, tree->nodes.links.count);
    buffer_put_varint(out, tree->sites.links.count);
    TRY(put_nodes(tree, &order, out));
    return put_sites(tree, &order, site_numbers, out);
}
