#include "export/firefox_tables.h"

#include <inttypes.h>

#include "export/json.h"

#define NONE UINT32_MAX
#define RESOURCE_IS_LIBRARY "1"

struct stack_row {
    uint32_t prefix, frame, category;
};

struct frame_row {
    uint32_t function, address, inline_depth, line, category;
};

struct function_row {
    uint32_t name, resource, file;
};

struct resource_row {
    uint32_t library, name;
};

/* Each table is an intern_table of its rows, so equal rows are one. */
struct firefox_tables {
    const struct call_tree *tree;
    struct firefox_libraries *libraries;
    struct intern_table stacks, frames, functions, resources, strings;
    struct map stack_of_node, function_rows;
    VECTOR(uint32_t) path;
    bool failed;
};

struct firefox_tables *firefox_tables_new(const struct call_tree *tree,
                                          struct firefox_libraries *libraries)
{
    struct firefox_tables *tables = calloc(1, sizeof(*tables));
    if (tables)
        *tables = (struct firefox_tables){tree, libraries};
    return tables;
}

void firefox_tables_free(struct firefox_tables *tables)
{
    intern_free(&tables->stacks);
    intern_free(&tables->frames);
    intern_free(&tables->functions);
    intern_free(&tables->resources);
    intern_free(&tables->strings);
    map_free(&tables->stack_of_node);
    map_free(&tables->function_rows);
    vector_free(&tables->path);
    free(tables);
}

static uint32_t add_row(struct firefox_tables *tables, struct intern_table *table, const void *row,
                        size_t size)
{
    uint32_t index = intern(table, row, size);
    tables->failed |= index == INTERN_NONE;
    return index;
}

uint32_t firefox_string(struct firefox_tables *tables, const char *text)
{
    return text ? add_row(tables, &tables->strings, text, strlen(text)) : NONE;
}

static uint32_t add_resource(struct firefox_tables *tables, const struct recorded_binary *binary)
{
    struct firefox_libraries *libraries = tables->libraries;
    bool is_new;
    struct map_entry *place = map_insert(&libraries->places, binary->index, &is_new);
    if (!place || (is_new && !vector_push(&libraries->list, binary))) {
        tables->failed = true;
        return NONE;
    }
    if (is_new)
        place->value = libraries->list.count - 1;
    struct resource_row row = {place->value, firefox_string(tables, binary->name)};
    return add_row(tables, &tables->resources, &row, sizeof(row));
}

/* A function keeps the first file that it was seen in, so that it stays one row. */
static uint32_t add_function(struct firefox_tables *tables, const struct position *position)
{
    const struct function *function = position->function;
    const struct map_entry *known = map_find(&tables->function_rows, function->index);
    if (known)
        return known->value;
    struct function_row row = {.name = firefox_string(tables, function->name)};
    row.resource = function->binary->index ? add_resource(tables, function->binary) : NONE;
    row.file = firefox_string(tables, position->file);
    uint32_t index = add_row(tables, &tables->functions, &row, sizeof(row));
    tables->failed |= !map_put(&tables->function_rows, function->index, index);
    return index;
}

static uint32_t push_frame(struct firefox_tables *tables, uint32_t prefix, struct frame_row frame)
{
    struct stack_row row = {prefix, add_row(tables, &tables->frames, &frame, sizeof(frame)),
                            frame.category};
    return add_row(tables, &tables->stacks, &row, sizeof(row));
}

static uint32_t push_location(struct firefox_tables *tables, uint32_t stack,
                              const struct location *location)
{
    enum binary_kind kind = location->binary->info.kind;
    uint64_t offset = frame_lookup_offset(&location->frame);
    struct frame_row frame = {
        .address = kind == BINARY_FILE && offset <= INT32_MAX ? offset : NONE,
        .category = kind == BINARY_KERNEL ? CATEGORY_KERNEL
                    : kind == BINARY_JIT  ? CATEGORY_JIT
                                          : CATEGORY_USER,
    };
    for (; frame.inline_depth < location->position_count; frame.inline_depth++) {
        const struct position *position = &location->positions[frame.inline_depth];
        frame.function = add_function(tables, position);
        frame.line = position->line ? position->line : NONE;
        stack = push_frame(tables, stack, frame);
    }
    return stack;
}

static uint32_t stack_of_root(struct firefox_tables *tables, const struct tree_root *root)
{
    if (!stack_is_truncated(root->status))
        return NO_STACK;
    struct function_row row = {firefox_string(tables, truncation_mark(root->status).text), NONE,
                               NONE};
    uint32_t function = add_row(tables, &tables->functions, &row, sizeof(row));
    return push_frame(tables, NO_STACK, (struct frame_row){function, NONE, 0, NONE});
}

uint32_t firefox_stack(struct firefox_tables *tables, uint32_t node)
{
    const struct tree_node *nodes = tables->tree->nodes.items;
    const struct map_entry *known = NULL;
    for (; node != NO_NODE && !(known = map_find(&tables->stack_of_node, node));
         node = nodes[node].parent)
        tables->failed |= !vector_push(&tables->path, node);
    uint32_t stack = known ? known->value : NO_STACK;
    while (tables->path.count) {
        node = tables->path.items[--tables->path.count];
        stack = nodes[node].parent == NO_NODE
                    ? stack_of_root(tables, &tables->tree->roots.items[nodes[node].root])
                    : push_location(tables, stack, nodes[node].location);
        tables->failed |= !map_put(&tables->stack_of_node, node, stack);
    }
    return stack;
}

void put_constant_column(struct buffer *out, const char *name, const char *value, size_t length)
{
    buffer_printf(out, ",\"%s\":[", name);
    for (size_t i = 0; i < length; i++) {
        buffer_put_text(out, i ? "," : "");
        buffer_put_text(out, value);
    }
    buffer_put_text(out, "]");
}

struct column {
    const char *name;
    const char *none; /* stands for NONE, or for every value of a CONSTANT column */
    size_t offset;
};

#define CONSTANT SIZE_MAX

static void put_table(struct buffer *out, const char *name, const struct intern_table *table,
                      const struct column *columns)
{
    buffer_printf(out, ",\"%s\":{\"length\":%zu", name, table->keys.count);
    for (const struct column *column = columns; column->name; column++) {
        if (column->offset == CONSTANT) {
            put_constant_column(out, column->name, column->none, table->keys.count);
            continue;
        }
        buffer_printf(out, ",\"%s\":[", column->name);
        vector_each(row, &table->keys) {
            uint32_t value = *(const uint32_t *)(row->data + column->offset);
            buffer_put_text(out, row == table->keys.items ? "" : ",");
            if (value == NONE)
                buffer_put_text(out, column->none);
            else
                buffer_printf(out, "%" PRIu32, value);
        }
        buffer_put_text(out, "]");
    }
    buffer_put_text(out, "}");
}

static const struct column stack_columns[] = {
    {"prefix", "null", offsetof(struct stack_row, prefix)},
    {"frame", "null", offsetof(struct stack_row, frame)},
    {"category", "0", offsetof(struct stack_row, category)},
    {"subcategory", "0", CONSTANT},
    {0},
};

static const struct column frame_columns[] = {
    {"func", "null", offsetof(struct frame_row, function)},
    {"address", "-1", offsetof(struct frame_row, address)},
    {"inlineDepth", "0", offsetof(struct frame_row, inline_depth)},
    {"line", "null", offsetof(struct frame_row, line)},
    {"category", "0", offsetof(struct frame_row, category)},
    {"subcategory", "0", CONSTANT},
    {"column", "null", CONSTANT},
    {"nativeSymbol", "null", CONSTANT},
    {"innerWindowID", "null", CONSTANT},
    {"implementation", "null", CONSTANT},
    {0},
};

static const struct column function_columns[] = {
    {"name", "null", offsetof(struct function_row, name)},
    {"resource", "-1", offsetof(struct function_row, resource)},
    {"fileName", "null", offsetof(struct function_row, file)},
    {"lineNumber", "null", CONSTANT},
    {"columnNumber", "null", CONSTANT},
    {"isJS", "false", CONSTANT},
    {"relevantForJS", "false", CONSTANT},
    {0},
};

static const struct column resource_columns[] = {
    {"lib", "null", offsetof(struct resource_row, library)},
    {"name", "null", offsetof(struct resource_row, name)},
    {"host", "null", CONSTANT},
    {"type", RESOURCE_IS_LIBRARY, CONSTANT},
    {0},
};

struct usp_error *firefox_tables_put(const struct firefox_tables *tables, struct buffer *out)
{
    TRY_ALLOC(!tables->failed);
    put_table(out, "stackTable", &tables->stacks, stack_columns);
    put_table(out, "frameTable", &tables->frames, frame_columns);
    put_table(out, "funcTable", &tables->functions, function_columns);
    put_table(out, "resourceTable", &tables->resources, resource_columns);
    buffer_put_text(out, ",\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],"
                         "\"name\":[],\"functionSize\":[]},\"stringArray\":[");
    for (uint32_t i = 0; i < tables->strings.keys.count; i++) {
        buffer_put_text(out, i ? "," : "");
        put_json_string(out, intern_text(&tables->strings, i));
    }
    buffer_put_text(out, "]");
    return buffer_check(out);
}
