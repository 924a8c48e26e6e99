#include "cli/report.h"

#include <ctype.h>
#include <unistd.h>

#include "analysis/pivot.h"
#include "cli/input.h"
#include "cli/messages.h"
#include "cli/summary.h"
#include "export/script.h"

#define TREE_LEAST_PERCENT 0.5

struct report_arguments {
    struct input_options input;
    struct filter filter;
    struct screen_options screen;
    struct sort_keys sort;
    bool orders_by_total, wants_json, is_top_down, is_bottom_up, is_absolute, has_header;
    const char *callers_of, *callees_of, *call_graph;
    struct percent_option least;
    uint64_t most_rows;
};

struct report {
    struct totals totals;
    uint64_t whole; /* the weight that is 100% */
    struct flat_table table;
    struct name_tree tree;
};

static void report_free(struct report *report)
{
    flat_table_free(&report->table);
    name_tree_free(&report->tree);
}

static unsigned trees_wanted(const struct report_arguments *arguments)
{
    return arguments->is_top_down + arguments->is_bottom_up + !!arguments->callers_of +
           !!arguments->callees_of;
}

/* perf's description of a tree, as in "graph,0.5,caller". A second number is its print limit. */
static struct usp_error *take_call_graph(struct report_arguments *arguments, const char *mode)
{
    static const char *const words[] = {"none",     "callee",  "caller", "graph",
                                        "function", "percent", "count",  NULL};
    enum {
        NONE,
        CALLEE
    };
    AUTO_FREE char *copy = strdup(mode);
    TRY_ALLOC(copy);
    unsigned seen = 0;
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        int index;
        if (!isdigit((unsigned char)*word)) {
            TRY(parse_choice(word, words, &index));
            seen |= 1U << index;
        } else if (!arguments->least.is_given) {
            TRY(set_percent(&arguments->least, word));
        }
    }
    bool wants_tree = !(seen & 1U << NONE);
    arguments->is_bottom_up = wants_tree && (seen & 1U << CALLEE);
    arguments->is_top_down = wants_tree && !arguments->is_bottom_up;
    return NULL;
}

/* Also in the styles that are refused, so that the error is about them and no missing file. */
static bool is_call_graph(const char *word)
{
    struct report_arguments trial = {0};
    return !error_discard(take_call_graph(&trial, word)) || strchr(word, ',') ||
           !strcmp(word, "flat") || !strcmp(word, "folded") || !strcmp(word, "fractal");
}

/* perf's -g takes a mode as its next word, which arrives here among the files. */
static void find_call_graph(struct report_arguments *arguments, struct invocation *invocation)
{
    for (size_t i = 0; arguments->is_top_down && i < invocation->operand_count; i++) {
        char **operand = &invocation->operands[i];
        if (!access(*operand, F_OK) || !is_call_graph(*operand))
            continue;
        arguments->call_graph = *operand;
        memmove(operand, operand + 1, (invocation->operand_count-- - i) * sizeof(*operand));
        return;
    }
}

static struct usp_error *settle_arguments(struct report_arguments *arguments)
{
    struct usp_error *error =
        arguments->call_graph ? take_call_graph(arguments, arguments->call_graph) : NULL;
    if (error)
        return error_wrap(error, "--call-graph");
    /* Beside a pattern, these two only say again what it implies. */
    arguments->is_top_down &= !arguments->callers_of && !arguments->callees_of;
    arguments->is_bottom_up &= !arguments->callers_of;
    if (trees_wanted(arguments) + (arguments->sort.count != 0) > 1)
        return error_new(USP_ERROR_USAGE,
                         "choose one of --sort, --tree, --bottom-up, --callers and --callees; "
                         "filters such as --comm narrow a tree");
    if (!arguments->sort.count)
        arguments->sort = (struct sort_keys){1, {KEY_FUNCTION}};
    if (!arguments->least.is_given && trees_wanted(arguments) && !arguments->wants_json)
        arguments->least.value = TREE_LEAST_PERCENT;
    arguments->filter.wants_one_scale = !(sort_key_bits(&arguments->sort) & KEY_BIT(KEY_EVENT));
    return NULL;
}

static struct usp_error *build_tree(const struct report_arguments *arguments,
                                    struct selection *selection, struct report *report)
{
    CLEANUP(name_tree_free) struct name_tree whole = {0};
    TRY(name_tree_build(arguments->is_top_down ? &report->tree : &whole, selection, 0, NULL,
                        &report->totals));
    if (arguments->callees_of)
        TRY(name_tree_pivot(&report->tree, &whole, PIVOT_CALLEES, arguments->callees_of,
                            "callees"));
    else if (!arguments->is_top_down)
        TRY(name_tree_pivot(&report->tree, &whole, PIVOT_CALLERS, arguments->callers_of,
                            "callers"));
    return name_tree_finish(&report->tree, ORDER_BY_TOTAL);
}

/* As in perf, the filters by event, time and CPU still apply. */
static struct usp_error *weigh_all(struct recording *recording, const struct filter *given,
                                   uint64_t *weight)
{
    struct filter filter = {
        .events = given->events,
        .cpus = given->cpus,
        .time = given->time,
        .includes_idle = given->includes_idle,
        .weight = given->weight,
        .wants_one_scale = given->wants_one_scale,
    };
    AUTO(selection) *selection = NULL;
    CLEANUP(flat_table_free) struct flat_table table = {0};
    TRY(selection_new(recording, &filter, NULL, &selection));
    TRY(flat_table_build(&table, selection, 0, false));
    *weight = table.totals.weight;
    return NULL;
}

static struct usp_error *put_report(const struct report_arguments *arguments,
                                    const struct selection *selection, const struct report *report,
                                    struct screen *screen)
{
    struct json json = {&screen->out.buffer};
    struct report_view view = {
        .screen = screen,
        .json = arguments->wants_json ? &json : NULL,
        .weight = selection_weight(selection),
        .whole = report->whole,
        .least_percent = arguments->least.value,
        .most_rows = arguments->most_rows ?: UINT64_MAX,
    };
    /* The callers of a small function are still worth seeing. */
    if (report->tree.nodes.count && !arguments->least.is_given)
        view.least_percent *= percent_of(report->tree.nodes.items[0].total, view.whole) / 100;
    if (view.json) {
        struct totals totals = report->totals;
        totals.weight = view.whole;
        json_open(&json, NULL, '{');
        summary_put_json(&json, selection, &totals);
    } else {
        if (arguments->has_header)
            script_put_header(&screen->out.buffer, selection);
        summary_put_text(screen, "", selection, &report->totals);
        if (arguments->is_absolute)
            buffer_printf(&screen->out.buffer, "# shares are of all %s\n",
                          format_weight(view.whole, view.weight).text);
    }
    TRY(trees_wanted(arguments) ? report_put_tree(&view, &report->tree)
                                : report_put_table(&view, &report->table, &arguments->sort,
                                                   arguments->orders_by_total));
    if (view.json) {
        json_close(&json, '}');
        json_end_line(&json);
    }
    return NULL;
}

static struct usp_error *run_report(struct invocation *invocation)
{
    struct report_arguments *arguments = invocation->arguments;
    find_call_graph(arguments, invocation);
    TRY(settle_arguments(arguments));
    CLEANUP(input_close) struct input input = {0};
    TRY(input_open(&input, &arguments->input, invocation));
    TRY(input_select(&input, &arguments->filter));
    CLEANUP(report_free) struct report report = {0};
    if (trees_wanted(arguments)) {
        TRY(build_tree(arguments, input.selection, &report));
    } else {
        TRY(flat_table_build(&report.table, input.selection, sort_key_bits(&arguments->sort),
                             arguments->orders_by_total));
        report.totals = report.table.totals;
    }
    report.whole = report.totals.weight;
    if (arguments->is_absolute)
        TRY(weigh_all(input.recording, &arguments->filter, &report.whole));
    struct screen screen;
    screen_open(&screen, &arguments->screen);
    TRY(screen_close(&screen, put_report(arguments, input.selection, &report, &screen)));
    const char *pattern = arguments->callers_of ?: arguments->callees_of;
    if (pattern && report.totals.samples && report.tree.nodes.count == 1)
        say("no function matches '%s'; unspool report lists them", pattern);
    input_conclude(&input, invocation);
    return NULL;
}

static struct usp_error *set_percentage(void *field, const char *text)
{
    int index;
    TRY(parse_choice(text, (const char *const[]){"relative", "absolute", NULL}, &index));
    *(bool *)field = index;
    return NULL;
}

#define FIELD(name) offsetof(struct report_arguments, name)

static const struct option_spec options[] = {
    {'s', "sort", "KEY,..",
     "a row for each function (the default), line, address, binary, process, thread, comm, cpu, "
     "host, event or state",
     set_sort_keys, FIELD(sort)},
    {0, "total", NULL, "order rows by total, which includes callees, and not by self", set_flag,
     FIELD(orders_by_total)},
    {0, "children", NULL, NULL, set_flag, FIELD(orders_by_total)},
    {0, "no-children", NULL, NULL, clear_flag, FIELD(orders_by_total)},
    {'n', "show-nr-samples", NULL, NULL, ignore_flag, 0},
    {0, "call-graph", "MODE", NULL, set_text, FIELD(call_graph)},
    {'g', "tree", NULL, "the call tree, from where stacks start", set_flag, FIELD(is_top_down)},
    {0, "bottom-up", NULL, "the callers of every function that ran", set_flag, FIELD(is_bottom_up)},
    {0, "callers", "REGEX", "the tree of callers of functions that match", set_text,
     FIELD(callers_of)},
    {0, "callees", "REGEX", "the tree of what they call", set_text, FIELD(callees_of)},
    {0, "percent-limit", "PERCENT", "hide what is smaller (default: 0, or 0.5% of a tree)",
     set_percent, FIELD(least)},
    {0, "percentage", "HOW",
     "shares of the selected samples (relative, the default), or of all (absolute)", set_percentage,
     FIELD(is_absolute)},
    {0, "header", NULL, "start with what is known of the recording", set_flag, FIELD(has_header)},
    {0, "limit", "N", "show at most N rows", set_count, FIELD(most_rows)},
    {0, "json", NULL, "print one JSON object", set_flag, FIELD(wants_json)},
    {0},
};

DEFINE_COMMAND(report) = {
    .name = "report",
    .rank = 20,
    .summary = "show where the time went, as a table or a tree",
    .usage = "[OPTION].. [FILE].. [FILTER]..",
    .description = "Self counts the samples taken in a function itself. Total counts those with "
                   "the function anywhere in their stack, once each. Several files read as one.",
    .examples = "unspool report\n"
                "unspool report --tree --comm postgres --time 10,20\n"
                "unspool report --callers '^malloc$'\n"
                "unspool report --sort thread,state --weight wall\n"
                "unspool report --sort function,line --limit 20 --json\n",
    .groups =
        (const struct option_group[]){
            {"Options", options, 0},
            INPUT_OPTIONS(struct report_arguments, input),
            FILTER_OPTIONS(struct report_arguments, filter),
            SCREEN_OPTIONS(struct report_arguments, screen),
            {0},
        },
    .arguments_size = sizeof(struct report_arguments),
    .run = run_report,
};
