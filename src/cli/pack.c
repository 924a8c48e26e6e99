#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/transfer.h"
#include "pack/codec/codec.h"

/* What came through a pipe is on its way to the output within about this long. */
#define FLUSH_INTERVAL (5 * NS_PER_SECOND)
/* How long perf gets to finish after the Ctrl-C that reached both it and us. */
#define GRACE_AFTER_SIGNAL (10 * NS_PER_SECOND)
#define POLL_MILLISECONDS 250
/* Small enough to be scanned while it is in the cache. */
#define READ_SIZE (512U << 10)

struct pack_arguments {
    struct transfer_options transfer;
    uint64_t level, block_size;
};

struct packing {
    struct transfer transfer;
    struct packer *packer;
    struct usp_error *write_error;
};

static volatile sig_atomic_t signal_count;

static void count_signal(int number)
{
    (void)number;
    signal_count = signal_count + 1;
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction before, action = {.sa_handler = count_signal};
        if (!sigaction(numbers[i], NULL, &before) && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

static void packing_free(struct packing *packing)
{
    packer_free(packing->packer);
    usp_error_free(packing->write_error);
    transfer_close(&packing->transfer);
}

static bool write_packed(void *context, const void *data, size_t size)
{
    struct packing *packing = context;
    packing->write_error = transfer_write(&packing->transfer, (struct bytes){data, size});
    return !packing->write_error;
}

static struct usp_error *check_status(const struct packing *packing, enum pack_status status)
{
    if (status == PACK_IO_FAILED)
        return error_copy(packing->write_error);
    return status ? error_memory() : NULL;
}

/* The events of DIRECTORY/data.N are in DIRECTORY/data. */
static void learn_events(struct packing *packing)
{
    const char *path = packing->transfer.input_name, *dot = strrchr(path, '.');
    char magic[4], header_path[PATH_MAX];
    if (!packing->transfer.input_is_file)
        return;
    packer_learn_events(packing->packer, packing->transfer.input);
    if (!dot || !dot[1] || dot[1 + strspn(dot + 1, "0123456789")] ||
        pread(packing->transfer.input, magic, sizeof(magic), 0) != sizeof(magic) ||
        !memcmp(magic, "PERF", sizeof(magic)))
        return;
    snprintf(header_path, sizeof(header_path), "%.*s", (int)(dot - path), path);
    AUTO_CLOSE int header = open(header_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (header >= 0)
        packer_learn_events(packing->packer, header);
}

static struct usp_error *read_some(struct packing *packing, bool *has_ended)
{
    uint8_t *room;
    size_t size, got;
    TRY(check_status(packing, packer_reserve(packing->packer, &room, &size)));
    TRY(transfer_read(&packing->transfer, room, MIN(size, READ_SIZE), &got));
    *has_ended = !got;
    return check_status(packing, packer_commit(packing->packer, got));
}

static struct usp_error *read_input(struct packing *packing)
{
    const struct transfer *transfer = &packing->transfer;
    uint64_t flush_time = clock_now() + FLUSH_INTERVAL, stop_time = NO_DEADLINE;
    for (bool has_ended = false; !has_ended;) {
        uint64_t now = clock_now();
        if (signal_count && !transfer->input_is_file && stop_time == NO_DEADLINE) {
            say("waiting for the input to end; interrupt again to stop now");
            stop_time = now + GRACE_AFTER_SIGNAL;
        }
        if (signal_count > (transfer->input_is_file ? 0 : 1) || now >= stop_time)
            return error_new(USP_ERROR_SYSTEM, "interrupted before the end of %s",
                             transfer->input_name);
        if (transfer->input_is_file) {
            observer_progress(&terminal_observer, "packing", transfer->bytes_read,
                              transfer->input_size);
        } else if (now >= flush_time) {
            TRY(check_status(packing, packer_flush(packing->packer)));
            flush_time = now + FLUSH_INTERVAL;
        }
        if (transfer_wait(transfer, POLL_MILLISECONDS))
            TRY(read_some(packing, &has_ended));
    }
    return NULL;
}

static void tell_about(const struct pack_summary *summary, const char *input_name)
{
    if (isatty(STDERR_FILENO))
        say("packed %s into %s", format_size(summary->original_size).text,
            format_size(summary->packed_size).text);
    if (!summary->is_perf_data && summary->original_size)
        say("%s is not in perf.data's format, so it was only compressed", input_name);
    if (summary->precompressed_size)
        say("%s of records that perf had compressed are stored as they are; "
            "a recording made without -z packs better",
            format_size(summary->precompressed_size).text);
    if (summary->lacks_events)
        say("no events come before the samples in %s, so the pack is larger, and may hold stack "
            "memory; give a file in place of a pipe",
            input_name);
    if (summary->holds_stack_memory)
        say("the pack still holds stack memory, and any secrets in it; "
            "unspool import makes a recording without it");
}

static struct usp_error *pack_all(struct packing *packing)
{
    AUTO(usp_error) *error = read_input(packing);
    if (error && packing->transfer.input_is_file)
        return TAKE(error);
    /* What a pipe gave cannot be read again. With no end mark, the pack shows that it is cut. */
    struct pack_summary summary;
    error_keep_first(&error,
                     check_status(packing, packer_finish(packing->packer, !error, &summary)));
    if (!error)
        error = transfer_commit(&packing->transfer);
    if (error && packing->transfer.input_is_file)
        return TAKE(error);
    if (error)
        transfer_keep(&packing->transfer);
    if (!error || packing->transfer.bytes_written)
        tell_about(&summary, packing->transfer.input_name);
    return TAKE(error);
}

static struct usp_error *run_pack(struct invocation *invocation)
{
    const struct pack_arguments *arguments = invocation->arguments;
    CLEANUP(packing_free) struct packing packing = {NO_TRANSFER};
    TRY(transfer_open(&packing.transfer, &arguments->transfer, invocation));
    catch_signals();
    struct packer_options options = {arguments->level, arguments->transfer.threads,
                                     arguments->block_size, write_packed, &packing};
    TRY_ALLOC(packing.packer = packer_new(&options));
    learn_events(&packing);
    return pack_all(&packing);
}

static struct usp_error *set_level(void *field, const char *text)
{
    uint64_t *level = field;
    TRY(parse_count(text, level));
    if (*level < 1 || *level > PACK_MAX_LEVEL)
        return error_new(USP_ERROR_USAGE, "give a level from 1 to %d", PACK_MAX_LEVEL);
    return NULL;
}

static struct usp_error *set_block_size(void *field, const char *text)
{
    uint64_t *size = field;
    TRY(parse_size(text, size));
    if (*size < PACK_MIN_BLOCK_SIZE || *size > PACK_MAX_BLOCK_SIZE)
        return error_new(USP_ERROR_USAGE, "give a size from %uK to %uM", PACK_MIN_BLOCK_SIZE >> 10,
                         PACK_MAX_BLOCK_SIZE >> 20);
    return NULL;
}

static const struct option_spec pack_specs[] = {
    {'z', "level", "N", "1 is fastest, 19 smallest (default: 6, or 17 for a small input)",
     set_level, offsetof(struct pack_arguments, level)},
    {0, "block-size", "SIZE", "how much input is packed, and can be lost, as one (default: 16M)",
     set_block_size, offsetof(struct pack_arguments, block_size)},
    {0},
};

DEFINE_COMMAND(pack) = {
    .name = "pack",
    .rank = 60,
    .summary = "compress a perf.data file or stream without loss",
    .usage = "[OPTION].. [FILE] [-o OUT]",
    .description = "Compresses perf's own data by knowing its format. unspool unpack gives back "
                   "exactly the bytes that went in, whatever they were, and unspool import reads "
                   "a pack directly. A pack holds all that its input held, stack copies included.",
    .examples = "perf record --call-graph dwarf -o - ./server | unspool pack > server.pack\n"
                "unspool pack perf.data -o perf.pack\n",
    .groups =
        (const struct option_group[]){
            {"Options", transfer_option_specs, offsetof(struct pack_arguments, transfer)},
            {"Compression", pack_specs, 0},
            {0},
        },
    .arguments_size = sizeof(struct pack_arguments),
    .run = run_pack,
};
