#include "export/export.h"

#include "base/quantity.h"
#include "cli/export_series.h"
#include "cli/messages.h"
#include "cli/output_file.h"
#include "cli/outputs.h"

struct export_arguments {
    struct input_options input;
    struct filter filter;
    const struct export_format *format;
    const char *output;
    struct series_options series;
    struct export_job job; /* options of single formats */
};

static struct usp_error *set_format(void *field, const char *text)
{
    return export_format_named(text, field);
}

#define FIELD(name) offsetof(struct export_arguments, name)

static const struct option_spec options[] = {
    {'f', "format", "FORMAT", "as listed above (default: by the ending of OUT)", set_format,
     FIELD(format)},
    {'o', "output", "OUT",
     "where to write (default: -, standard output); an old OUT becomes OUT.old", set_text,
     FIELD(output)},
    {0, "tracking", NULL, "jsonl: also forks, exits, names and mappings", set_flag,
     FIELD(job.shows_tracking)},
    {0, "every", "SECONDS", "pprof: write OUT.TIME for each interval; FILE may be a live source",
     set_seconds, FIELD(series.interval)},
    {0, "bundle", "DIR", "perf: also write symbol files there, for perf report --symfs DIR",
     set_text, FIELD(job.bundle)},
    {0},
};

static struct usp_error *settle_format(struct export_arguments *arguments)
{
    const char *output = arguments->output;
    if (!arguments->format && output)
        arguments->format = export_format_for_path(output);
    const struct export_format *format = arguments->format;
    if (!format) {
        CLEANUP(buffer_free) struct buffer names = {0};
        put_export_formats(&names);
        return error_new(USP_ERROR_USAGE, "choose a --format: %s", buffer_text(&names));
    }
    if (arguments->series.interval && (format->run != export_pprof || is_standard_output(output)))
        return error_new(USP_ERROR_USAGE, "--every needs --format pprof, and -o to name its files");
    if (arguments->job.bundle && format->run != export_perf)
        return error_new(USP_ERROR_USAGE, "--bundle needs --format perf");
    if (arguments->job.shows_tracking && format->run != export_jsonl)
        return error_new(USP_ERROR_USAGE, "--tracking needs --format jsonl");
    if (format->writes_folder && is_standard_output(output))
        return error_new(USP_ERROR_USAGE, "%s is a folder of files; name one with -o",
                         format->name);
    if (format->is_binary && is_standard_output(output) && isatty(STDOUT_FILENO))
        return error_new(USP_ERROR_USAGE, "%s is not for a terminal; use -o OUT, or a pipe",
                         format->name);
    return NULL;
}

static struct usp_error *export_to_file(const struct export_arguments *arguments,
                                        const struct input *input, struct export_job job)
{
    struct output_file file;
    TRY(output_file_open(&file, arguments->output, input));
    job.out = &file.out;
    TRY(output_file_close(&file, export_run(arguments->format, &job)));
    if (!is_standard_output(arguments->output) && isatty(STDERR_FILENO))
        say("wrote %s (%s)", file.name, format_size(file.size).text);
    return NULL;
}

static struct usp_error *run_export(struct invocation *invocation)
{
    struct export_arguments *arguments = invocation->arguments;
    TRY(settle_format(arguments));
    arguments->filter.wants_one_scale = arguments->format->adds_up;
    if (arguments->series.interval)
        return export_series(&arguments->series, &arguments->input, &arguments->filter,
                             arguments->output, invocation);
    CLEANUP(input_close) struct input input = {0};
    TRY(input_open(&input, &arguments->input, invocation));
    TRY(input_select(&input, &arguments->filter));
    struct export_job job = arguments->job;
    job.selection = input.selection;
    job.title = basename(input.name);
    job.observer = &terminal_observer;
    job.folder = arguments->format->writes_folder ? arguments->output : NULL;
    TRY(job.folder ? export_run(arguments->format, &job) : export_to_file(arguments, &input, job));
    input_conclude(&input, invocation);
    return NULL;
}

DEFINE_COMMAND(export) = {
    .name = "export",
    .rank = 40,
    .summary = "write a recording in another tool's format",
    .usage = "--format FORMAT [FILE].. [-o OUT] [FILTER]..",
    .description = "Writes the selected samples as one of:\n"
                   "folded: COMM;outermost;..;innermost COUNT, for FlameGraph and speedscope\n"
                   "jsonl: one JSON object for each sample, loss and mark, in time order\n"
                   "pprof: a gzipped profile.proto, for go tool pprof, Parca and Pyroscope\n"
                   "ctf: a folder with a CTF 1.8 trace, for babeltrace2\n"
                   "perf: a perf.data with call chains, for perf report and perf script\n"
                   "firefox: JSON for the Firefox Profiler\n"
                   "svg: a flame graph",
    .examples = "unspool export -o flames.svg\n"
                "unspool export --every 10 unix:/tmp/live -o cpu.pb.gz\n"
                "unspool export --weight wall run.spool -o run.folded\n"
                "unspool export --format jsonl --time 2,3 | jq .frames[0].function\n",
    .groups =
        (const struct option_group[]){
            {"Options", options, 0},
            INPUT_OPTIONS(struct export_arguments, input),
            FILTER_OPTIONS(struct export_arguments, filter),
            {"Live source of --every", source_option_specs, FIELD(series.source)},
            {"NATS", nats_option_specs, FIELD(series.nats)},
            {0},
        },
    .arguments_size = sizeof(struct export_arguments),
    .run = run_export,
};
