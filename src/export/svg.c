/* A flame graph that is whole without its script, so that any page may show it. */
#include <inttypes.h>

#include "analysis/losses.h"
#include "analysis/name_tree.h"
#include "base/quantity.h"
#include "base/text.h"
#include "export/export.h"
#include "export/svg_controls.h"
#include "model/properties.h"
#include "symbols/short_name.h"

#define IMAGE_WIDTH 1200
#define MARGIN 10
#define GRAPH_WIDTH (IMAGE_WIDTH - 2 * MARGIN)
#define HEADING_HEIGHT 48
#define ROW_HEIGHT 16
#define LETTER_WIDTH 6.7
#define PADDING 3
#define LEAST_WIDTH 0.1
#define LEAST_LETTERS 3
#define MAX_TITLE_LETTERS 135

enum box_kind {
    BOX_USER,
    BOX_KERNEL,
    BOX_JIT,
    BOX_GROUP,
    BOX_CUT
};

struct graph {
    struct selection *selection;
    struct buffer *out;
    struct name_tree tree;
    struct map kinds; /* by the id of a name */
    uint64_t weight;
    uint32_t deepest_row;
};

struct box {
    const char *name;
    enum box_kind kind;
    uint32_t row;
    uint64_t left, weight;
};

static void graph_free(struct graph *graph)
{
    name_tree_free(&graph->tree);
    map_free(&graph->kinds);
}

/* Keeps the name, and notes what kind of code it is. */
static void spell(void *context, struct buffer *out, const struct function *function)
{
    struct graph *graph = context;
    enum binary_kind binary = function->binary->info.kind;
    enum box_kind kind = binary == BINARY_KERNEL ? BOX_KERNEL
                         : binary == BINARY_JIT  ? BOX_JIT
                                                 : BOX_USER;
    buffer_put_text(out, function->name);
    out->failed |= !map_put(&graph->kinds, intern_string(&graph->tree.names, function->name), kind);
}

static enum box_kind kind_of(const struct graph *graph, struct tree_walk walk)
{
    const struct map_entry *known =
        map_find(&graph->kinds, graph->tree.nodes.items[walk.node].name);
    return walk.depth == 1 ? BOX_GROUP : known ? known->value : BOX_CUT;
}

static double width_of(const struct graph *graph, uint64_t weight)
{
    return graph->weight ? GRAPH_WIDTH * (double)weight / (double)graph->weight : 0;
}

static bool is_visible(const struct graph *graph, uint32_t node)
{
    return width_of(graph, graph->tree.nodes.items[node].total) >= LEAST_WIDTH;
}

/* At most `limit` characters, the last of which is an ellipsis if there are more. */
static void put_xml(struct buffer *out, const char *text, size_t limit)
{
    CLEANUP(buffer_free) struct buffer printable = {0};
    put_printable(&printable, text);
    for (const char *rest = buffer_text(&printable); *rest; limit--) {
        uint32_t code;
        size_t length = utf8_length(rest, &code);
        if (limit == 1 && rest[length]) {
            buffer_put_text(out, "…");
            break;
        }
        if (code == '<' || code == '>' || code == '&')
            buffer_put_text(out, code == '<' ? "&lt;" : code == '>' ? "&gt;" : "&amp;");
        else if (code == 0xfffe || code == 0xffff) /* no characters to XML */
            buffer_put_text(out, "\ufffd");
        else
            buffer_put(out, rest, length);
        rest += length;
    }
    out->failed |= printable.failed;
}

/* The shade comes from the name, so a function looks the same in every graph. */
static void put_colour(struct buffer *out, const struct box *box)
{
    static const uint8_t darkest[][3] = {
        [BOX_USER] = {240, 140, 70},   [BOX_KERNEL] = {120, 160, 220}, [BOX_JIT] = {110, 180, 100},
        [BOX_GROUP] = {190, 190, 190}, [BOX_CUT] = {205, 150, 215},
    };
    uint64_t hash = 0;
    for (const char *letter = box->name; *letter; letter++)
        hash = hash_u64(hash + (uint8_t)*letter);
    buffer_put_text(out, "#");
    for (size_t i = 0; i < 3; i++) {
        unsigned dark = darkest[box->kind][i];
        buffer_printf(out, "%02x", dark + (255 - dark) * (unsigned)(hash % 128) / 256);
    }
}

static void put_box(const struct graph *graph, const struct box *box)
{
    static const char *const units[] = {
        [WEIGHT_SAMPLES] = "samples", [WEIGHT_PERIOD] = "in periods", [WEIGHT_WALL] = "ns"};
    struct buffer *out = graph->out;
    double x = MARGIN + width_of(graph, box->left), width = width_of(graph, box->weight);
    unsigned y = HEADING_HEIGHT + (graph->deepest_row - box->row) * ROW_HEIGHT;
    buffer_printf(out, "<g data-left=\"%" PRIu64 "\" data-weight=\"%" PRIu64 "\"><title>",
                  box->left, box->weight);
    put_xml(out, box->name, SIZE_MAX);
    buffer_printf(out, " (%s %s, %.2f%%)", format_count(box->weight).text,
                  units[selection_weight(graph->selection)], 100 * width / GRAPH_WIDTH);
    buffer_printf(out, "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"", x,
                  y, width, ROW_HEIGHT - 1);
    put_colour(out, box);
    buffer_put_text(out, "\"/>");
    CLEANUP(buffer_free) struct buffer label = {0};
    put_short_name(&label, box->name);
    if (strcmp(buffer_text(&label), box->name) != 0) {
        buffer_put_text(out, "<desc>");
        put_xml(out, buffer_text(&label), SIZE_MAX);
        buffer_put_text(out, "</desc>");
    }
    double letters = (width - 2 * PADDING) / LETTER_WIDTH;
    if (letters >= LEAST_LETTERS) {
        buffer_printf(out, "<text x=\"%.2f\" y=\"%u\">", x + PADDING, y + ROW_HEIGHT - 5);
        put_xml(out, buffer_text(&label), (size_t)letters);
        buffer_put_text(out, "</text>");
    }
    out->failed |= label.failed;
    buffer_put_text(out, "</g>\n");
}

static void put_heading(const struct graph *graph, const char *title)
{
    struct buffer *out = graph->out;
    const struct selection *selection = graph->selection;
    unsigned height = HEADING_HEIGHT + (graph->deepest_row + 1) * ROW_HEIGHT + MARGIN;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
                  "font-family=\"monospace\" font-size=\"11\">\n"
                  "<style>g:hover rect { stroke: black }</style>\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
                  "<text x=\"%d\" y=\"20\" font-size=\"14\" font-weight=\"bold\">",
                  IMAGE_WIDTH, height, MARGIN);
    const struct recording *recording = selection_recording(selection);
    const char *command = recording_property(recording, PROPERTY_COMMAND);
    put_xml(out, command ? command : title, MAX_TITLE_LETTERS);
    buffer_printf(out, "</text>\n<text x=\"%d\" y=\"36\">%s samples", MARGIN,
                  format_count(selection_counts(selection).taken).text);
    const char *separator = " of ";
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        if (!selection_has_event(selection, recording_event(recording, i)))
            continue;
        buffer_put_text(out, separator);
        put_xml(out, recording_event(recording, i)->info.name, MAX_TITLE_LETTERS);
        separator = ", ";
    }
    uint64_t lost = selection_losses(selection).samples;
    if (lost)
        buffer_printf(out, "; %s more were lost", format_count(lost).text);
    buffer_put_text(out, "</text>\n");
}

struct usp_error *export_svg(const struct export_job *job)
{
    CLEANUP(graph_free) struct graph graph = {job->selection, &job->out->buffer};
    struct name_tree *tree = &graph.tree;
    TRY(name_tree_build(tree, job->selection, SPLIT_COMM, &(struct spelling){spell, &graph}, NULL));
    TRY(name_tree_finish(tree, ORDER_BY_NAME));
    graph.weight = tree->nodes.items[NAME_TREE_TOP].total;
    for (struct tree_walk walk = {0}; name_tree_step(tree, &walk, is_visible(&graph, walk.node));)
        if (is_visible(&graph, walk.node))
            graph.deepest_row = MAX(graph.deepest_row, walk.depth);

    put_heading(&graph, job->title ? job->title : "");
    put_box(&graph, &(struct box){"all", BOX_GROUP, .weight = graph.weight});
    AUTO_VECTOR(uint64_t) next_left = {0}; /* by row */
    TRY_ALLOC(vector_resize(&next_left, graph.deepest_row + 3));
    for (struct tree_walk walk = {0}; name_tree_step(tree, &walk, is_visible(&graph, walk.node));) {
        struct box box = {name_tree_text(tree, walk.node), kind_of(&graph, walk), walk.depth,
                          next_left.items[walk.depth], tree->nodes.items[walk.node].total};
        next_left.items[walk.depth + 1] = box.left;
        next_left.items[walk.depth] += box.weight;
        if (is_visible(&graph, walk.node))
            put_box(&graph, &box);
        TRY(outlet_drain(job->out));
    }
    buffer_printf(graph.out, "<script><![CDATA[%s]]></script>\n</svg>\n", svg_controls);
    return NULL;
}
