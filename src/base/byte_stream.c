#include "base/byte_stream.h"

#include <errno.h>

/* Small enough to stay in the processor's cache. */
#define READ_SIZE (128u << 10)
/* Reading this much costs more than a system call, so it pays to jump over it. */
#define JUMP_SIZE 4096
#define READ_SIZE_AFTER_JUMP 256

struct byte_stream byte_stream_of_file(int fd, uint64_t start, uint64_t end, const char *name)
{
    return (struct byte_stream){.fd = fd, .offset = start, .end = MAX(start, end), .name = name};
}

void byte_stream_free(struct byte_stream *stream)
{
    buffer_free(&stream->window);
    usp_error_free(stream->error);
    stream->error = NULL;
    stream->position = 0;
}

static struct usp_error *read_range(struct byte_stream *stream, void *data, size_t size,
                                    size_t *got)
{
    uint64_t at = stream->offset + stream->window.size;
    ssize_t count;
    do
        count = pread(stream->fd, data, MIN(size, stream->end - at), (off_t)at);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return error_system(errno, "cannot read %s", stream->name);
    *got = count;
    return NULL;
}

void byte_stream_fill(struct byte_stream *stream, size_t size)
{
    if (stream->has_ended)
        return;
    if (stream->position)
        buffer_consume(&stream->window, stream->position);
    stream->position = 0;
    while (stream->window.size < size && !stream->has_ended) {
        size_t step = stream->has_jumped ? READ_SIZE_AFTER_JUMP : READ_SIZE, got = 0;
        uint8_t *end = buffer_reserve(&stream->window, step);
        stream->has_jumped = false;
        if (!end)
            stream->error = error_memory();
        else if (stream->read)
            stream->error = stream->read(stream->context, end, step, &got);
        else
            stream->error = read_range(stream, end, step, &got);
        stream->window.size += got;
        stream->has_ended = stream->error || !got;
    }
}

bool byte_stream_skip(struct byte_stream *stream, size_t size)
{
    size_t buffered = stream->window.size - stream->position;
    if (!stream->read && size > buffered && size >= JUMP_SIZE &&
        size <= stream->end - stream->offset) {
        stream->offset += size;
        stream->window.size = stream->position = 0;
        stream->has_jumped = true;
        return true;
    }
    if (byte_stream_peek(stream, size).size < size)
        return false;
    byte_stream_advance(stream, size);
    return true;
}
