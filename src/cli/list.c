#include <errno.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "events/catalog.h"

struct list_arguments {
    bool wants_fields;
};

static const char *describe_field(const struct trace_field *field)
{
    if (field->layout != TRACE_FIELD_SCALAR)
        return field->is_text ? "text" : "array";
    return field->is_signed ? "signed" : "unsigned";
}

static struct usp_error *print_entry(void *context, const struct catalog_entry *entry)
{
    struct buffer *line = context;
    line->size = 0;
    put_printable(line, entry->name);
    int padding = line->size < 44 ? 44 - (int)line->size : 0;
    buffer_printf(line, "%*s  %-*s", padding, "", *entry->summary ? 12 : 0, entry->kind);
    put_printable(line, entry->summary);
    if (entry->alias)
        buffer_printf(line, " (also %s)", entry->alias);
    if (entry->tracepoint)
        vector_each(field, &entry->tracepoint->fields)
            if (!starts_with(field->name, "common_"))
                buffer_printf(line, "\n    %-42s%s", field->name, describe_field(field));
    if (puts(buffer_text(line)) < 0)
        return error_system(errno, "cannot write to standard output");
    return buffer_check(line);
}

static struct usp_error *run_list(struct invocation *invocation)
{
    const struct list_arguments *arguments = invocation->arguments;
    CLEANUP(buffer_free) struct buffer line = {0};
    for (size_t i = 0; i < MAX(invocation->operand_count, 1); i++)
        TRY(catalog_visit(&(struct catalog_query){
            .text = invocation->operands[i],
            .wants_fields = arguments->wants_fields,
            .observer = &terminal_observer,
            .visit = print_entry,
            .context = &line,
        }));
    return NULL;
}

static const struct option_spec options[] = {
    {'v', "fields", NULL, "show the fields of tracepoints, which --filter can test", set_flag,
     offsetof(struct list_arguments, wants_fields)},
    {0},
};

DEFINE_COMMAND(list) = {
    .name = "list",
    .rank = 85,
    .summary = "show the events that can be recorded here",
    .usage = "[OPTION].. [KIND | PATTERN | PROBES]..",
    .description =
        "Shows what record -e accepts on this machine. KIND is software, hardware, cache, pmu or "
        "tracepoint. PATTERN is part of a name, or a whole name with * and ?. PROBES is "
        "uprobe:PATH, usdt:PATH or kprobe, and may be followed by :PATTERN.",
    .examples = "unspool list software\n"
                "unspool list --fields sched:sched_switch\n"
                "unspool list 'uprobe:./server:parse_*'\n"
                "unspool list usdt:/usr/bin/python3\n",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .arguments_size = sizeof(struct list_arguments),
    .run = run_list,
};
