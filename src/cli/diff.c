#include <math.h>

#include "analysis/comparison.h"
#include "base/text.h"
#include "cli/input.h"
#include "cli/messages.h"
#include "cli/summary.h"

#define NUMBERS_WIDTH 29
/* So that a change of exactly the limit is not pushed over it by rounding. */
#define ROUNDING 1e-9

struct diff_arguments {
    struct input_options input;
    struct filter filter;
    struct screen_options screen;
    struct comparison_options comparison;
    struct percent_option least, fail_above;
    uint64_t most_rows;
    bool wants_json;
};

struct diff {
    const struct diff_arguments *arguments;
    struct input inputs[SIDE_COUNT];
    struct comparison comparison;
    name_path path;
    struct buffer label;
};

static const char *const side_names[SIDE_COUNT] = {"before", "after"};

static void diff_free(struct diff *diff)
{
    comparison_free(&diff->comparison);
    vector_free(&diff->path);
    buffer_free(&diff->label);
    for (unsigned side = 0; side < SIDE_COUNT; side++)
        input_close(&diff->inputs[side]);
}

static const struct recorded_event *first_event(const struct input *input)
{
    for (size_t i = 0; i < recording_event_count(input->recording); i++)
        if (selection_has_event(input->selection, recording_event(input->recording, i)))
            return recording_event(input->recording, i);
    return NULL;
}

static struct usp_error *open_inputs(struct diff *diff, const struct invocation *invocation)
{
    static const char *const usual[] = {DEFAULT_RECORDING ".old", DEFAULT_RECORDING};
    const struct input_options *options = &diff->arguments->input;
    size_t flagged = options->paths.count, given = flagged + invocation->operand_count;
    if (given && given != SIDE_COUNT)
        return error_new(USP_ERROR_USAGE, "give two recordings, as in unspool diff BEFORE AFTER");
    struct filter filter = diff->arguments->filter;
    filter.wants_one_scale = true;
    for (unsigned side = 0; side < SIDE_COUNT; side++) {
        struct input *input = &diff->inputs[side];
        const char *path = !given           ? usual[side]
                           : side < flagged ? options->paths.items[side]
                                            : invocation->operands[side - flagged];
        TRY(input_add(input, options, path));
        struct usp_error *error = input_select(input, &filter);
        if (error)
            return error_wrap(error, "%s", input->name);
    }
    const struct recorded_event *before = first_event(&diff->inputs[SIDE_BEFORE]);
    const struct recorded_event *after = first_event(&diff->inputs[SIDE_AFTER]);
    if (before && after && strcmp(before->info.name, after->info.name) != 0)
        say("comparing %s with %s; -e chooses one event for both", before->info.name,
            after->info.name);
    return NULL;
}

/* Leaves the row's names in `path`, innermost first. */
static struct usp_error *find_names(struct diff *diff, const struct comparison_row *row)
{
    diff->path.count = 0;
    TRY_ALLOC(diff->arguments->comparison.by_stack
                  ? name_tree_path(&diff->comparison.tree, row->subject, &diff->path)
                  : vector_push(&diff->path, row->subject));
    return NULL;
}

static const char *name_at(const struct diff *diff, size_t index)
{
    return intern_text(&diff->comparison.tree.names, diff->path.items[index]);
}

static struct usp_error *label_row(struct diff *diff, const struct comparison_row *row)
{
    TRY(find_names(diff, row));
    diff->label.size = 0;
    for (size_t i = diff->path.count; i-- > 0;)
        buffer_printf(&diff->label, "%s%s", name_at(diff, i), i ? ";" : "");
    return buffer_check(&diff->label);
}

static size_t count_shown(const struct diff *diff)
{
    size_t count = vector_partition_point(&diff->comparison.rows, row,
                                          fabs(row_change(row)) >= diff->arguments->least.value);
    return MIN(count, diff->arguments->most_rows ?: SIZE_MAX);
}

static struct usp_error *put_text(struct diff *diff, struct screen *screen)
{
    const struct comparison_options *options = &diff->arguments->comparison;
    struct buffer *out = &screen->out.buffer;
    for (unsigned side = 0; side < SIDE_COUNT; side++)
        summary_put_text(screen,
                         side == SIDE_BEFORE ? "before: " : "after: ", diff->inputs[side].selection,
                         &diff->comparison.totals[side]);
    screen_ink(screen, INK_BOLD);
    buffer_printf(out, "#%8s  %7s  %7s  %s", "Change", "Before", "After",
                  options->by_stack   ? "Stack"
                  : options->by_total ? "Function, by total"
                                      : "Function, by self");
    screen_ink(screen, INK_PLAIN);
    buffer_put_u8(out, '\n');
    for (size_t i = 0, count = count_shown(diff); i < count; i++) {
        const struct comparison_row *row = &diff->comparison.rows.items[i];
        double change = row_change(row);
        TRY(label_row(diff, row));
        screen_ink(screen, change > 0 ? INK_RED : change < 0 ? INK_GREEN : INK_PLAIN);
        buffer_printf(out, "%+8.2f%%", change);
        screen_ink(screen, INK_PLAIN);
        buffer_printf(out, "  %6.2f%%  %6.2f%%  ", row->percents[SIDE_BEFORE],
                      row->percents[SIDE_AFTER]);
        if (options->by_stack)
            put_printable(out, buffer_text(&diff->label));
        else
            screen_put_fitted(screen, name_at(diff, 0), NUMBERS_WIDTH);
        buffer_put_u8(out, '\n');
        TRY(outlet_drain(&screen->out));
    }
    return NULL;
}

static struct usp_error *put_json_row(struct diff *diff, struct json *json,
                                      const struct comparison_row *row)
{
    TRY(find_names(diff, row));
    json_open(json, NULL, '{');
    if (diff->arguments->comparison.by_stack) {
        json_open(json, "stack", '[');
        for (size_t i = diff->path.count; i-- > 0;)
            json_text(json, NULL, name_at(diff, i));
        json_close(json, ']');
    } else {
        json_text(json, "function", name_at(diff, 0));
    }
    json_real(json, "change", row_change(row));
    json_count(json, "before", row->weights[SIDE_BEFORE]);
    json_count(json, "after", row->weights[SIDE_AFTER]);
    json_real(json, "before_percent", row->percents[SIDE_BEFORE]);
    json_real(json, "after_percent", row->percents[SIDE_AFTER]);
    json_close(json, '}');
    return NULL;
}

static struct usp_error *put_json(struct diff *diff, struct outlet *out)
{
    struct json *json = &(struct json){&out->buffer};
    json_open(json, NULL, '{');
    for (unsigned side = 0; side < SIDE_COUNT; side++) {
        json_open(json, side_names[side], '{');
        summary_put_json(json, diff->inputs[side].selection, &diff->comparison.totals[side]);
        json_close(json, '}');
    }
    json_open(json, "rows", '[');
    for (size_t i = 0, count = count_shown(diff); i < count; i++) {
        TRY(put_json_row(diff, json, &diff->comparison.rows.items[i]));
        TRY(outlet_drain(out));
    }
    json_close(json, ']');
    json_close(json, '}');
    json_end_line(json);
    return NULL;
}

static struct usp_error *judge(struct diff *diff, struct invocation *invocation)
{
    double limit = diff->arguments->fail_above.value;
    for (unsigned side = 0; side < SIDE_COUNT; side++)
        if (!diff->comparison.totals[side].weight)
            return error_new(USP_ERROR_NOT_FOUND, "--fail-above has nothing to compare in %s",
                             diff->inputs[side].name);
    vector_each(row, &diff->comparison.rows) {
        if (row_change(row) <= limit + ROUNDING)
            continue;
        TRY(label_row(diff, row));
        say("%s grew by %.2f points, from %.2f%% to %.2f%%; --fail-above allows %g",
            buffer_text(&diff->label), row_change(row), row->percents[SIDE_BEFORE],
            row->percents[SIDE_AFTER], limit);
        invocation->exit_status = EXIT_ERROR;
        break;
    }
    return NULL;
}

static struct usp_error *run_diff(struct invocation *invocation)
{
    const struct diff_arguments *arguments = invocation->arguments;
    if (arguments->comparison.by_stack && arguments->comparison.by_total)
        return error_new(USP_ERROR_USAGE, "--total is for functions; leave out it or --stacks");
    CLEANUP(diff_free) struct diff diff = {arguments};
    TRY(open_inputs(&diff, invocation));
    struct selection *selections[] = {diff.inputs[0].selection, diff.inputs[1].selection};
    TRY(comparison_build(&diff.comparison, selections, &arguments->comparison));
    struct screen screen;
    screen_open(&screen, &arguments->screen);
    TRY(screen_close(&screen, arguments->wants_json ? put_json(&diff, &screen.out)
                                                    : put_text(&diff, &screen)));
    for (unsigned side = 0; side < SIDE_COUNT; side++)
        input_conclude(&diff.inputs[side], invocation);
    return arguments->fail_above.is_given ? judge(&diff, invocation) : NULL;
}

#define FIELD(name) offsetof(struct diff_arguments, name)

static const struct option_spec options[] = {
    {0, "total", NULL, "compare functions with their callees, and not by self", set_flag,
     FIELD(comparison.by_total)},
    {0, "stacks", NULL, "compare whole stacks", set_flag, FIELD(comparison.by_stack)},
    {0, "absolute", NULL, "measure both against BEFORE's total, for equal work at equal rates",
     set_flag, FIELD(comparison.is_absolute)},
    {0, "fail-above", "PERCENT", "exit with 1 if any row grew by more percentage points",
     set_percent, FIELD(fail_above)},
    {0, "percent-limit", "PERCENT", "hide smaller changes", set_percent, FIELD(least)},
    {0, "limit", "N", "show at most N rows", set_count, FIELD(most_rows)},
    {0, "json", NULL, "print one JSON object", set_flag, FIELD(wants_json)},
    {0},
};

DEFINE_COMMAND(diff) = {
    .name = "diff",
    .rank = 35,
    .summary = "show what grew and what shrank between two recordings",
    .usage = "[OPTION].. [BEFORE AFTER] [FILTER]..",
    .description = "Compares each function's share of its own recording, so lengths and rates may "
                   "differ. Functions are matched by name, so builds may differ too. Without "
                   "files it compares " DEFAULT_RECORDING ".old with " DEFAULT_RECORDING ".",
    .examples = "unspool diff\n"
                "unspool diff --stacks --limit 10 old.spool new.spool\n"
                "unspool diff --total --fail-above 3 main.spool branch.spool\n",
    .groups =
        (const struct option_group[]){
            {"Options", options, 0},
            INPUT_OPTIONS(struct diff_arguments, input),
            FILTER_OPTIONS(struct diff_arguments, filter),
            SCREEN_OPTIONS(struct diff_arguments, screen),
            {0},
        },
    .arguments_size = sizeof(struct diff_arguments),
    .run = run_diff,
};
