#include "api/destination.h"

#include "base/thread.h"

struct usp_error *callback_write(void *callback, const void *data, size_t size)
{
    struct callback *own = callback;
    if (!own->failure)
        own->failure = own->write(own->context, data, size);
    return own->failure ? error_system(abs(own->failure), "the write callback failed") : NULL;
}

struct usp_error *check_one_destination(const char *output, usp_write_function *write)
{
    if (!output != !write)
        return NULL;
    return error_new(USP_ERROR_USAGE, "set either `output` or `write`%s",
                     write ? ", not both" : "");
}

struct usp_error *destination_begin(struct destination *destination)
{
    HOLD(&destination->mutex);
    if (destination->has_begun)
        return NULL;
    uint8_t header[SPOOL_FILE_HEADER_SIZE];
    copy_begin(&destination->tally, header);
    TRY(destination->hub ? hub_commit(destination->hub)
                         : callback_write(&destination->callback, header, sizeof(header)));
    destination->has_begun = true;
    return NULL;
}

static struct usp_error *put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct destination *destination = CONTAINER_OF(sink, struct destination, sink);
    TRY(destination_begin(destination));
    if (destination->hub) {
        struct chunk_sink *next = hub_sink(destination->hub);
        sink->restarts_wanted = next->restarts_wanted;
        return next->put(next, chunk);
    }
    HOLD(&destination->mutex);
    copy_count(&destination->tally, chunk);
    return callback_write(&destination->callback, chunk->bytes, chunk->size);
}

struct usp_error *destination_open(struct destination *destination, const char *output,
                                   struct callback callback, const struct observer *observer)
{
    *destination = (struct destination){{put}, NULL, callback, PTHREAD_MUTEX_INITIALIZER};
    TRY(check_one_destination(output, callback.write));
    if (!output)
        return NULL;
    TRY(hub_new(&(struct hub_options){.observer = observer}, &destination->hub));
    return hub_prepare(destination->hub, output);
}

struct usp_error *destination_end(struct destination *destination)
{
    TRY(destination_begin(destination));
    if (destination->hub)
        return hub_close(destination->hub);
    HOLD(&destination->mutex);
    AUTO(chunk) *end = NULL;
    TRY(copy_end(&destination->tally, &end));
    return callback_write(&destination->callback, end->bytes, end->size);
}

void destination_free(struct destination *destination)
{
    if (destination->hub)
        hub_free(TAKE(destination->hub));
}
