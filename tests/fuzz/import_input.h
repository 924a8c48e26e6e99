/* Imports bytes as a file or as a stream, and exports the result as a perf.data. */
#pragma once

#include <fcntl.h>

#include "export/export.h"
#include "import/import.h"

static struct usp_error *discard_output(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return NULL;
}

static void export_all(struct recording *recording)
{
    AUTO(selection) *selection = NULL;
    CLEANUP(outlet_free) struct outlet out = {discard_output, .rewrite_start = discard_output};
    if (!error_discard(selection_new(recording, &(struct filter){0}, NULL, &selection)))
        error_discard(export_perf(&(struct export_job){selection, &out}));
}

static void import_and_export(int fd, struct bytes already_read)
{
    AUTO(recording) *recording = recording_new();
    struct import_input input = {"input", fd, already_read};
    struct import_options options = {.thread_count = 1};
    if (!recording)
        return;
    error_discard(import_run(&input, &options, recording_sink(recording), NULL));
    export_all(recording);
}

static void import_as_stream(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int nothing_more = open("/dev/null", O_RDONLY | O_CLOEXEC);
    import_and_export(nothing_more, (struct bytes){data, size});
}
