#include "analysis/comparison.h"

#include <math.h>

#include "base/text.h"

#define RUST_HASH_DIGITS 16

void comparison_free(struct comparison *comparison)
{
    name_tree_free(&comparison->tree);
    vector_free(&comparison->rows);
}

/* Without what a compiler adds to the copies and parts that it makes of a function. */
static size_t lasting_length(const char *name)
{
    static const char *const marks[] = {" [clone .", ".isra.",     ".constprop.", ".part.",
                                        ".llvm.",    ".lto_priv.", ".__uniq.",    ".cold."};
    size_t length = strlen(name) - (ends_with(name, ".cold") ? strlen(".cold") : 0);
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        /* A Go package may be called "part". */
        if (mark && (!i || strspn(mark + strlen(marks[i]), "0123456789")))
            length = MIN(length, (size_t)(mark - name));
    }
    size_t hash = strlen("::h") + RUST_HASH_DIGITS;
    if (length > hash && starts_with(name + length - hash, "::h") &&
        strspn(name + length - RUST_HASH_DIGITS, "0123456789abcdef") == RUST_HASH_DIGITS)
        length -= hash;
    return length ?: strlen(name);
}

static struct usp_error *list_builds(const struct recording *recording, struct intern_table *builds)
{
    for (size_t i = 0; i < recording_binary_count(recording); i++) {
        const struct build_id *id = &recording_binary(recording, i)->info.build_id;
        TRY_ALLOC(!id->size || intern(builds, id->bytes, id->size) != INTERN_NONE);
    }
    return NULL;
}

/* Offsets mean the same only in one build. The kernel's and a JIT's change from run to run. */
static bool has_same_offsets(const struct intern_table *builds, const struct binary_info *binary)
{
    return (binary->kind == BINARY_FILE || binary->kind == BINARY_VDSO) &&
           intern_find(builds, binary->build_id.bytes, binary->build_id.size) != INTERN_NONE;
}

static void put_lasting_name(void *other_builds, struct buffer *out,
                             const struct function *function)
{
    const struct recorded_binary *binary = function->binary;
    if (function->is_named)
        buffer_put(out, function->name, lasting_length(function->name));
    else if (!binary->index || has_same_offsets(other_builds, &binary->info))
        buffer_put_text(out, function->name);
    else
        buffer_printf(out, "%s+?", binary->name);
}

struct weights {
    uint64_t self[SIDE_COUNT], total[SIDE_COUNT];
};

typedef VECTOR(struct weights) weight_list;

/* Adds both sides to the tree, and gives their weights by node. */
static struct usp_error *weigh_nodes(struct comparison *comparison,
                                     struct selection *const selections[SIDE_COUNT],
                                     weight_list *by_node)
{
    struct name_tree *tree = &comparison->tree;
    for (unsigned side = 0; side < SIDE_COUNT; side++) {
        CLEANUP(intern_free) struct intern_table other_builds = {0};
        TRY(list_builds(selection_recording(selections[!side]), &other_builds));
        struct spelling spelling = {put_lasting_name, &other_builds};
        TRY(name_tree_build(tree, selections[side], 0, &spelling, &comparison->totals[side]));
        TRY_ALLOC(vector_resize(by_node, tree->nodes.count));
        for (size_t i = tree->nodes.count; i-- > 1;) {
            struct name_node *node = &tree->nodes.items[i];
            struct weights *weights = &by_node->items[i];
            weights->total[side] += weights->self[side] = node->self;
            by_node->items[node->parent].total[side] += weights->total[side];
            node->self = 0;
        }
    }
    return name_tree_finish(tree, ORDER_BY_NAME);
}

static struct usp_error *list_stacks(struct comparison *comparison, const weight_list *by_node)
{
    uint32_t rank = 0;
    for (struct tree_walk walk = {0}; name_tree_step(&comparison->tree, &walk, true);) {
        const uint64_t *self = by_node->items[walk.node].self;
        if (self[SIDE_BEFORE] || self[SIDE_AFTER])
            TRY_ALLOC(vector_push(&comparison->rows,
                                  (struct comparison_row){walk.node, rank++, {self[0], self[1]}}));
    }
    return NULL;
}

static int compare_names(const void *left, const void *right, void *names)
{
    const struct comparison_row *a = left, *b = right;
    return strcmp(intern_text(names, a->subject), intern_text(names, b->subject));
}

static struct usp_error *list_functions(struct comparison *comparison, const weight_list *by_node,
                                        bool by_total)
{
    struct name_tree *tree = &comparison->tree;
    AUTO_VECTOR(uint32_t) path = {0};        /* names, down to the node */
    AUTO_VECTOR(uint32_t) occurrences = {0}; /* on the path, by name */
    TRY_ALLOC(vector_resize(&comparison->rows, tree->names.keys.count) &&
              vector_resize(&occurrences, tree->names.keys.count));
    struct comparison_row *rows = comparison->rows.items;
    for (struct tree_walk walk = {0}; name_tree_step(tree, &walk, true);) {
        uint32_t name = tree->nodes.items[walk.node].name;
        rows[name].subject = name;
        while (path.count && path.count >= walk.depth)
            occurrences.items[path.items[--path.count]]--;
        TRY_ALLOC(vector_push(&path, name));
        bool is_outermost = !occurrences.items[name]++;
        const struct weights *weights = &by_node->items[walk.node];
        for (unsigned side = 0; side < SIDE_COUNT && (is_outermost || !by_total); side++)
            rows[name].weights[side] += by_total ? weights->total[side] : weights->self[side];
    }
    size_t count = 0;
    vector_each(row, &comparison->rows)
        if (row->weights[SIDE_BEFORE] || row->weights[SIDE_AFTER])
            rows[count++] = *row;
    if ((comparison->rows.count = count))
        qsort_r(rows, count, sizeof(*rows), compare_names, &tree->names);
    for (size_t i = 0; i < count; i++)
        rows[i].rank = i;
    return NULL;
}

static int compare_changes(const void *left, const void *right)
{
    const struct comparison_row *a = left, *b = right;
    return COMPARE(fabs(row_change(b)), fabs(row_change(a)))
               ?: COMPARE(b->weights[SIDE_AFTER], a->weights[SIDE_AFTER])
               ?: COMPARE(a->rank, b->rank);
}

struct usp_error *comparison_build(struct comparison *comparison,
                                   struct selection *const selections[SIDE_COUNT],
                                   const struct comparison_options *options)
{
    CLEANUP(vector_free) weight_list by_node = {0};
    TRY(weigh_nodes(comparison, selections, &by_node));
    TRY(options->by_stack ? list_stacks(comparison, &by_node)
                          : list_functions(comparison, &by_node, options->by_total));
    vector_each(row, &comparison->rows)
        for (unsigned side = 0; side < SIDE_COUNT; side++)
            row->percents[side] =
                percent_of(row->weights[side],
                           comparison->totals[options->is_absolute ? SIDE_BEFORE : side].weight);
    vector_sort(&comparison->rows, compare_changes);
    return NULL;
}
