#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/quantity.h"
#include "cli/input.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/stand_in.h"
#include "cli/symbol_options.h"
#include "import/renaming.h"
#include "spool/recording.h"

struct symbolize_arguments {
    const char *input;
    struct symbol_options symbols;
    struct output_options outputs;
};

/* A recording is read more than once, so one from a pipe is held in memory. */
static struct usp_error *make_seekable(int *fd, const char *name)
{
    struct stat status;
    if (!fstat(*fd, &status) && S_ISREG(status.st_mode))
        return NULL;
    AUTO_CLOSE int stream = take_fd(fd);
    *fd = memfd_create("unspool-input", MFD_CLOEXEC);
    if (*fd < 0)
        return error_system(errno, "cannot hold %s in memory", name);
    uint8_t block[64 << 10];
    for (size_t got = sizeof(block); got == sizeof(block);) {
        TRY(read_full(stream, block, sizeof(block), &got, name));
        TRY(write_all(*fd, block, got, "memory"));
    }
    return NULL;
}

static struct usp_error *summarise(struct hub *hub, const struct renaming_summary *summary,
                                   enum symbol_policy policy)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (policy != SYMBOLS_ALL)
        buffer_printf(&text, "took out %s function names; ",
                      format_count(summary->removed_functions).text);
    if (policy == SYMBOLS_ALL || summary->added_functions || summary->added_chains)
        buffer_printf(&text, "added %s function names and the lines of %s addresses; ",
                      format_count(summary->added_functions).text,
                      format_count(summary->added_chains).text);
    TRY(outputs_describe(hub, &text));
    say("%s%s", buffer_text(&text),
        policy == SYMBOLS_ALL ? "" : "; unspool info says what it still discloses");
    return NULL;
}

static struct usp_error *run_symbolize(struct invocation *invocation)
{
    struct symbolize_arguments *arguments = invocation->arguments;
    if (invocation->operand_count + (arguments->input != NULL) > 1)
        return error_new(USP_ERROR_USAGE,
                         "symbolize takes one recording; `unspool merge` joins several");
    if (!arguments->outputs.destinations.count)
        return error_new(USP_ERROR_USAGE, "say where the copy goes: unspool symbolize FILE -o OUT");
    if (arguments->outputs.hub.flight_time)
        return error_new(USP_ERROR_USAGE, "--flight-recorder needs a live source, not a file");
    const char *path = invocation->operands[0] ?: arguments->input ?: DEFAULT_RECORDING;
    const char *name = strcmp(path, "-") != 0 ? path : "standard input";
    CLEANUP(stand_in_close) struct stand_in stand_in = NO_STAND_IN;
    TRY(stand_in_for(&stand_in, &arguments->symbols, &path));
    AUTO_CLOSE int fd = -1;
    TRY(input_open_path(path, &fd));
    TRY(make_seekable(&fd, name));
    struct renaming_options options = {symbol_options_for_binaries(&arguments->symbols),
                                       symbol_options_for_symbolizer(&arguments->symbols)};
    AUTO(renaming) *renaming = NULL;
    TRY(renaming_new(fd, name, &options, &renaming));

    AUTO(hub) *hub = NULL;
    struct renaming_summary summary;
    TRY(outputs_open(&arguments->outputs, NULL, &hub));
    TRY(hub_commit(hub));
    TRY(renaming_run(renaming, hub_sink(hub), &summary));
    TRY(hub_close(hub));
    if (damage_found(&summary.damage)) {
        CLEANUP(buffer_free) struct buffer text = {0};
        damage_describe(&summary.damage, &text);
        say("%s: %s; the rest was copied", name, buffer_text(&text));
        invocation->exit_status = EXIT_DAMAGED;
    }
    return summarise(hub, &summary, options.symbols.policy);
}

static const struct option_spec symbolize_specs[] = {
    {'i', "input", "FILE", "a recording, a perf.data or - (default " DEFAULT_RECORDING ")",
     set_text, offsetof(struct symbolize_arguments, input)},
    {0},
};

DEFINE_COMMAND(symbolize) = {
    .name = "symbolize",
    .rank = 65,
    .summary = "copy a recording, adding names or taking them out",
    .usage = "[FILE] -o DEST..",
    .description = "Finds binaries and debug files by build ID, and adds the functions, inlined "
                   "functions and lines that the recording lacks. With --symbols kernel or none it "
                   "takes names and the command line out. Samples are copied as they are.",
    .examples = "unspool symbolize customer.spool --symfs release-4.2 -o named.spool\n"
                "unspool symbolize --symbols kernel --keep-symbols 'libc.*' -o shareable.spool\n",
    .groups =
        (const struct option_group[]){
            {"Input", symbolize_specs, 0},
            {"Names", symbol_option_specs, offsetof(struct symbolize_arguments, symbols)},
            OUTPUT_OPTION_GROUPS(struct symbolize_arguments, outputs),
            {0},
        },
    .arguments_size = sizeof(struct symbolize_arguments),
    .run = run_symbolize,
};
