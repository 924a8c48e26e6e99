/* `COMM;outermost;..;innermost COUNT`, one line for each distinct stack, sorted. */
#include "analysis/name_tree.h"
#include "base/text.h"
#include "export/export.h"
#include "export/json.h"

/* The format has no escapes, so a semicolon becomes a colon, as in FlameGraph's own scripts. */
static void put_name(struct buffer *out, const char *name)
{
    size_t start = out->size;
    put_printable(out, name);
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
}

struct usp_error *export_folded(const struct export_job *job)
{
    CLEANUP(name_tree_free) struct name_tree tree = {0};
    TRY(name_tree_build(&tree, job->selection, SPLIT_COMM, NULL, NULL));
    TRY(name_tree_finish(&tree, ORDER_BY_NAME));
    CLEANUP(buffer_free) struct buffer line = {0};
    AUTO_VECTOR(size_t) lengths = {0}; /* of the line, down to each depth */
    struct buffer *out = &job->out->buffer;
    for (struct tree_walk walk = {0}; name_tree_step(&tree, &walk, true);) {
        TRY_ALLOC(vector_resize(&lengths, walk.depth + 1));
        line.size = lengths.items[walk.depth - 1];
        if (walk.depth > 1)
            buffer_put_u8(&line, ';');
        put_name(&line, name_tree_text(&tree, walk.node));
        TRY(buffer_check(&line));
        lengths.items[walk.depth] = line.size;
        if (!tree.nodes.items[walk.node].self)
            continue;
        buffer_put(out, line.data, line.size);
        buffer_put_u8(out, ' ');
        put_decimal(out, tree.nodes.items[walk.node].self);
        buffer_put_u8(out, '\n');
        TRY(outlet_drain(job->out));
    }
    return NULL;
}
