/* Only a fork indents, so a chain of single calls stays in one column however deep it is. */
#include "cli/report.h"
#include "cli/summary.h"

#define INDENT 3

static bool is_shown(const struct report_view *view, const struct name_tree *tree, uint32_t node)
{
    return node != NAME_TREE_TOP &&
           percent_of(tree->nodes.items[node].total, view->whole) >= view->least_percent;
}

/* Goes to the next node that is large enough. */
static bool step(const struct report_view *view, const struct name_tree *tree,
                 struct tree_walk *walk)
{
    for (bool enters = true; name_tree_step(tree, walk, enters); enters = false)
        if (is_shown(view, tree, walk->node))
            return true;
    return false;
}

static struct usp_error *put_json_nodes(const struct report_view *view,
                                        const struct name_tree *tree)
{
    struct json *json = view->json;
    struct tree_walk walk = {0};
    json_open(json, "nodes", '[');
    for (uint64_t count = 0; count < view->most_rows && step(view, tree, &walk); count++) {
        json_open(json, NULL, '{');
        json_count(json, "depth", walk.depth - 1);
        json_text(json, "function", name_tree_text(tree, walk.node));
        json_count(json, "self", tree->nodes.items[walk.node].self);
        json_count(json, "total", tree->nodes.items[walk.node].total);
        json_close(json, '}');
        TRY(outlet_drain(&view->screen->out));
    }
    json_close(json, ']');
    return NULL;
}

/* Appends a node's branch to `out`, and to `margin` what stands before its descendants. */
static void put_branch(const struct report_view *view, const struct name_tree *tree, uint32_t index,
                       struct buffer *margin)
{
    struct buffer *out = &view->screen->out.buffer;
    const struct name_node *node = &tree->nodes.items[index];
    bool has_next = is_shown(view, tree, node->next_sibling);
    bool forks = has_next || tree->nodes.items[node->parent].first_child != index;
    screen_ink(view->screen, INK_FAINT);
    buffer_put_text(out, buffer_text(margin));
    if (forks) {
        buffer_put(out, has_next ? "|- " : "`- ", INDENT);
        buffer_put(margin, has_next ? "|  " : "   ", INDENT);
    }
    screen_ink(view->screen, INK_PLAIN);
}

static struct usp_error *put_text_nodes(const struct report_view *view,
                                        const struct name_tree *tree)
{
    CLEANUP(buffer_free) struct buffer margin = {0};
    AUTO_VECTOR(size_t) margins = {0}; /* its size below each depth */
    struct screen *screen = view->screen;
    int amount_width = report_amount_width(view);
    struct tree_walk walk = {0};
    for (uint64_t count = 0; count < view->most_rows && step(view, tree, &walk); count++) {
        if (!count) {
            report_put_share_headings(view, true, amount_width);
            buffer_put_text(&screen->out.buffer, "Function");
            screen_ink(screen, INK_PLAIN);
            buffer_put_u8(&screen->out.buffer, '\n');
        }
        const struct name_node *node = &tree->nodes.items[walk.node];
        TRY_ALLOC(vector_resize(&margins, walk.depth + 1));
        margin.size = margins.items[walk.depth - 1];
        report_put_shares(view, node->total, node->self, amount_width);
        put_branch(view, tree, walk.node, &margin);
        TRY(buffer_check(&margin));
        margins.items[walk.depth] = margin.size;
        screen_put_fitted(screen, name_tree_text(tree, walk.node),
                          REPORT_SHARES_WIDTH + amount_width + margin.size);
        buffer_put_u8(&screen->out.buffer, '\n');
        TRY(outlet_drain(&screen->out));
    }
    return NULL;
}

struct usp_error *report_put_tree(const struct report_view *view, const struct name_tree *tree)
{
    return view->json ? put_json_nodes(view, tree) : put_text_nodes(view, tree);
}
