#include "import/import.h"

#include <signal.h>
#include <sys/stat.h>

#include "base/quantity.h"
#include "base/thread.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/symbol_options.h"
#include "spool/writer.h"

#define MAX_LEVEL 22
#define MAX_THREADS 256

struct import_arguments {
    const char *input, *level;
    uint64_t thread_count;
    bool is_quiet;
    struct symbol_options symbols;
    struct output_options outputs;
};

/* Commits the destinations at the first chunk, so that bad input replaces no recording. */
struct committing_sink {
    struct chunk_sink sink;
    struct hub *hub;
    pthread_mutex_t mutex;
    bool is_committed;
};

static atomic_bool is_stopped;
static atomic_bool waits_for_writer;

static struct usp_error *commit_and_put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct committing_sink *committing = CONTAINER_OF(sink, struct committing_sink, sink);
    struct chunk_sink *target = hub_sink(committing->hub);
    {
        HOLD(&committing->mutex);
        if (!committing->is_committed)
            TRY(hub_commit(committing->hub));
        committing->is_committed = true;
    }
    TRY(target->put(target, chunk));
    sink->restarts_wanted = target->restarts_wanted;
    return NULL;
}

/* Ctrl-C also reaches the perf that feeds a pipe, and its last samples are worth waiting for. */
static void on_signal(int number)
{
    if (number == SIGINT && atomic_exchange(&waits_for_writer, false))
        return;
    if (atomic_exchange(&is_stopped, true)) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void catch_signals(const struct import_input *input)
{
    struct stat status;
    bool is_known = input->fd < 0 ? !stat(input->name, &status) : !fstat(input->fd, &status);
    waits_for_writer = is_known && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static struct usp_error *choose_input(const struct invocation *invocation,
                                      struct import_input *input)
{
    const struct import_arguments *arguments = invocation->arguments;
    if (invocation->operand_count + (arguments->input != NULL) > 1)
        return error_new(USP_ERROR_USAGE, "import takes one input; `unspool merge` joins several");
    const char *path = invocation->operand_count ? invocation->operands[0] : arguments->input;
    if (!path && access("perf.data", F_OK))
        return error_new(USP_ERROR_USAGE, "name a file to import, or - for standard input");
    *input = (struct import_input){path ?: "perf.data", -1};
    if (!strcmp(input->name, "-"))
        *input = (struct import_input){"standard input", STDIN_FILENO};
    if (input->fd >= 0 && isatty(input->fd))
        return error_new(USP_ERROR_USAGE, "standard input is a terminal; pipe a profile into it");
    return NULL;
}

static struct usp_error *choose_options(const struct import_arguments *arguments,
                                        struct import_options *options)
{
    uint64_t level = SPOOL_DEFAULT_LEVEL;
    if (arguments->level)
        TRY(parse_count(arguments->level, &level));
    if (level > MAX_LEVEL)
        return error_new(USP_ERROR_USAGE, "-z takes a level from 0 to %d", MAX_LEVEL);
    if (arguments->thread_count > MAX_THREADS)
        return error_new(USP_ERROR_USAGE, "--threads takes at most %d", MAX_THREADS);
    *options = (struct import_options){
        .symbols = symbol_options_for_symbolizer(&arguments->symbols),
        .symfs = arguments->symbols.symfs,
        .use_debuginfod = arguments->symbols.use_debuginfod,
        .level = (int)level,
        .thread_count = arguments->thread_count,
        .stop = &is_stopped,
        .observer = arguments->is_quiet ? NULL : &terminal_observer,
    };
    return NULL;
}

static void summarise(const struct import_summary *summary, const struct output_options *outputs,
                      uint64_t size)
{
    CLEANUP(buffer_free) struct buffer places = {0};
    vector_each(destination, &outputs->destinations)
        buffer_printf(&places, "%s%s", places.size ? ", " : "",
                      strcmp(*destination, "-") ? *destination : "standard output");
    say("imported %s sample%s from %s into %s (%s)", format_count(summary->samples).text,
        summary->samples == 1 ? "" : "s", summary->format,
        places.size ? buffer_text(&places) : DEFAULT_RECORDING, format_size(size).text);
    for (unsigned status = 0; status < STACK_STATUS_COUNT; status++)
        if (stack_is_truncated(status) && summary->stacks[status])
            say("%s cut (%s): %s", format_count(summary->stacks[status]).text,
                stack_status_name(status), stack_status_advice(status));
    if (summary->lost)
        say("perf lost %s records; give perf record a larger -m or a lower -F",
            format_count(summary->lost).text);
}

static struct usp_error *run_import(struct invocation *invocation)
{
    const struct import_arguments *arguments = invocation->arguments;
    struct import_input input = {0};
    struct import_options options;
    TRY(choose_input(invocation, &input));
    TRY(choose_options(arguments, &options));
    AUTO(hub) *hub = NULL;
    TRY(outputs_open(&arguments->outputs, DEFAULT_RECORDING, &hub));
    struct committing_sink sink = {{commit_and_put}, hub, PTHREAD_MUTEX_INITIALIZER};
    struct import_summary summary = {0};
    catch_signals(&input);
    AUTO(usp_error) *error = import_run(&input, &options, &sink.sink, &summary);
    if (!sink.is_committed || (error && usp_error_code(error) != USP_ERROR_DAMAGED))
        return TAKE(error);
    TRY(hub_close(hub));
    if (!arguments->is_quiet)
        summarise(&summary, &arguments->outputs, hub_size(hub));
    return TAKE(error);
}

#define FIELD(name) offsetof(struct import_arguments, name)

static const struct option_spec import_specs[] = {
    {'i', "input", "FILE", "the same as the operand (default: perf.data)", set_text, FIELD(input)},
    {'z', "compression-level", "LEVEL", "zstd's level, or 0 for none (default: 3)", set_text,
     FIELD(level)},
    {'j', "threads", "N", "unwind on N threads (default: one a processor, up to 8)", set_count,
     FIELD(thread_count)},
    {'q', "quiet", NULL, "print only errors", set_flag, FIELD(is_quiet)},
    {0},
};

static const struct option_group import_groups[] = {
    {"Options", import_specs, 0},
    {"Names", symbol_option_specs, FIELD(symbols)},
    OUTPUT_OPTION_GROUPS(struct import_arguments, outputs),
    {0},
};

DEFINE_COMMAND(import) = {
    .name = "import",
    .rank = 55,
    .summary = "turn a perf.data, perf script text or folded stacks into a recording",
    .usage = "FILE|- [-o DEST]..",
    .description =
        "Reads a perf.data (a file, a pipe, or the folder of perf record --threads), the text of "
        "perf script, or folded stacks; also gzipped, in zstd or packed. The kind is recognised by "
        "content. Stack copies are unwound and then discarded; everything else is kept. A binary "
        "is used only if it is the one that was recorded. A damaged or cut input gives what is "
        "readable, and exit status 3.",
    .examples = "unspool import perf.data -o app.spool\n"
                "perf record --call-graph dwarf -o - ./app | unspool import - -o app.spool\n"
                "unspool import perf.data --symfs sysroot --kallsyms kallsyms.txt\n"
                "unspool import stacks.txt.gz\n",
    .groups = import_groups,
    .arguments_size = sizeof(struct import_arguments),
    .run = run_import,
};
