/* Input with look-ahead, from anything that can be read forwards. */
#pragma once

#include "base/buffer.h"

/* As read(2): may give less than `size`, and gives 0 only at the end. */
typedef struct usp_error *stream_reader(void *context, void *data, size_t size, size_t *got);

/* Zeroed but for `read` and `context`, or made by byte_stream_of_file. */
struct byte_stream {
    stream_reader *read;
    void *context;
    uint64_t offset; /* of the next byte */
    /* Why the input ended early. It looks like any end, so that what came before is still used. */
    struct usp_error *error;

    struct buffer window;
    size_t position;
    bool has_ended;
    /* A range of a file, if `read` is NULL. */
    int fd;
    uint64_t end;
    const char *name;
    bool has_jumped;
};

/* Leaves the descriptor's own position alone. `name` is for messages. */
struct byte_stream byte_stream_of_file(int fd, uint64_t start, uint64_t end, const char *name);
void byte_stream_free(struct byte_stream *stream);

void byte_stream_fill(struct byte_stream *stream, size_t size);

/*
 * All that is buffered, valid until the next peek: less than `size` only at the end. Memory grows
 * with the bytes that arrive, so `size` may come from the input itself.
 */
static inline struct bytes byte_stream_peek(struct byte_stream *stream, size_t size)
{
    if (UNLIKELY(stream->window.size - stream->position < size))
        byte_stream_fill(stream, size);
    if (UNLIKELY(!stream->window.data))
        return (struct bytes){(const uint8_t *)"", 0};
    return (struct bytes){stream->window.data + stream->position,
                          stream->window.size - stream->position};
}

/* Passes bytes that a peek has shown. */
static inline void byte_stream_advance(struct byte_stream *stream, size_t size)
{
    stream->position += size;
    stream->offset += size;
}

/* Passes bytes without reading them where it can; false, with nothing passed, at a short end. */
bool byte_stream_skip(struct byte_stream *stream, size_t size);
