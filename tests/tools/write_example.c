/* Writes a made-up recording to standard output: write_example every-kind|stored|wandering */
#include "base/io.h"
#include "support/every_kind.h"

/* Enough for a list of steps to overflow, in two segments of several chunks. */
static struct usp_error *write_wandering(struct chunk_sink *sink)
{
    struct wanderer wanderer = {.seed = 1, .frame_variety = 600};
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    TRY(spool_source_resume(sink, SPOOL_DEFAULT_LEVEL, 3, &source));
    TRY(spool_writer_new(source, (struct frame_listener){0}, &writer));
    TRY(wanderer_define(source));
    for (unsigned i = 1; i <= 1500; i++) {
        TRY(spool_write_sample(writer, wanderer_next(&wanderer)));
        if (i % 300 == 0)
            TRY(spool_writer_flush(writer));
        if (i == 1200)
            sink->restarts_wanted++;
    }
    return NULL;
}

static struct usp_error *write_example(const char *name)
{
    CLEANUP(memory_copy_free) struct memory_copy copy = {0};
    memory_copy_begin(&copy);
    if (!strcmp(name, "every-kind"))
        TRY(write_every_kind(&copy.sink, SPOOL_DEFAULT_LEVEL, 1));
    else if (!strcmp(name, "stored"))
        TRY(write_every_kind(&copy.sink, 0, 2));
    else if (!strcmp(name, "wandering"))
        TRY(write_wandering(&copy.sink));
    else
        return error_new(USP_ERROR_USAGE, "name every-kind, stored or wandering");
    TRY(memory_copy_end(&copy));
    return write_all(STDOUT_FILENO, copy.bytes.data, copy.bytes.size, "standard output");
}

int main(int argc, char **argv)
{
    AUTO(usp_error) *error = write_example(argc == 2 ? argv[1] : "");
    if (error)
        fprintf(stderr, "write_example: %s\n", usp_error_message(error));
    return error != NULL;
}
