#include <inttypes.h>
#include <signal.h>

#include "cli/messages.h"
#include "cli/transfer.h"
#include "pack/reader.h"

struct unpack_arguments {
    struct transfer_options transfer;
    bool keeps_going;
};

static struct usp_error *read_pack(void *context, void *data, size_t size, size_t *got)
{
    return transfer_read(context, data, size, got);
}

static bool input_is_ready(void *context)
{
    return transfer_wait(context, 0);
}

static struct usp_error *unpack_all(struct pack_reader *reader, struct transfer *transfer,
                                    bool keeps_going)
{
    bool was_damaged = false;
    for (uint64_t expected = 0;;) {
        struct bytes piece;
        AUTO(usp_error) *error = pack_reader_next(reader, &piece);
        if (error && !pack_reader_can_go_on(reader))
            return TAKE(error);
        if (error && !keeps_going)
            return error_new(USP_ERROR_DAMAGED, "%s; --keep-going reads the blocks after it",
                             usp_error_message(error));
        if (error) {
            say("%s", usp_error_message(error));
            was_damaged = true;
            continue;
        }
        uint64_t offset = pack_reader_offset(reader);
        if (offset > expected)
            say("%" PRIu64 " bytes of the original are missing from offset %" PRIu64,
                offset - expected, expected);
        if (!piece.size)
            break;
        TRY(transfer_write(transfer, piece));
        expected = offset + piece.size;
        if (transfer->input_is_file)
            observer_progress(&terminal_observer, "unpacking", transfer->bytes_read,
                              transfer->input_size);
    }
    if (was_damaged)
        return error_new(USP_ERROR_DAMAGED, "the sound blocks of %s were written, and no others",
                         transfer->input_name);
    return NULL;
}

static struct usp_error *run_unpack(struct invocation *invocation)
{
    const struct unpack_arguments *arguments = invocation->arguments;
    CLEANUP(transfer_close) struct transfer transfer = NO_TRANSFER;
    TRY(transfer_open(&transfer, &arguments->transfer, invocation));
    /* So that a limit on file size is an error like any other, and is cleaned up after. */
    signal(SIGXFSZ, SIG_IGN);
    struct pack_source source = {read_pack, input_is_ready, &transfer, transfer.input_name,
                                 arguments->transfer.threads};
    AUTO(pack_reader) *reader = NULL;
    TRY(pack_reader_open(&source, &reader));
    struct usp_error *error = unpack_all(reader, &transfer, arguments->keeps_going);
    if (!error)
        error = transfer_commit(&transfer);
    if (error && (usp_error_code(error) == USP_ERROR_DAMAGED || !transfer.input_is_file))
        transfer_keep(&transfer);
    return error;
}

static const struct option_spec unpack_specs[] = {
    {0, "keep-going", NULL, "leave out damaged blocks, and go on with those after them", set_flag,
     offsetof(struct unpack_arguments, keeps_going)},
    {0},
};

DEFINE_COMMAND(unpack) = {
    .name = "unpack",
    .rank = 61,
    .summary = "give back the bytes that went into a pack",
    .usage = "[OPTION].. [FILE] [-o OUT]",
    .description = "Every block is checked before it is written. A cut or damaged pack gives its "
                   "whole blocks up to the fault, and exit status 3.",
    .examples = "unspool unpack perf.pack -o perf.data\n"
                "unspool unpack < server.pack | perf script -i -\n",
    .groups =
        (const struct option_group[]){
            {"Options", transfer_option_specs, offsetof(struct unpack_arguments, transfer)},
            {"Damage", unpack_specs, 0},
            {0},
        },
    .arguments_size = sizeof(struct unpack_arguments),
    .run = run_unpack,
};
