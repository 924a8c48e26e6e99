/* A payload is a list of columns, compressed as one zstd frame. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "spool/layout.h"

/* Zeroed, but for `level`, to start. One thread at a time may use it. */
struct sealer {
    int level; /* 0 stores */
    struct ZSTD_CCtx_s *context;
    struct buffer sizes, output;
};

/* Fills in the header's sizes. Fails if a column has. */
MUST_USE struct usp_error *sealer_seal(struct sealer *sealer, struct chunk_header header,
                                       const struct buffer *columns, unsigned column_count,
                                       struct chunk **chunk);
void sealer_free(struct sealer *sealer);

/* Zeroed to start. */
struct opener {
    struct ZSTD_DCtx_s *context;
    struct buffer raw;
};

/*
 * Sets cursors that last until the next call, or until the chunk goes. Columns that the chunk
 * lacks are empty, and those from a later version are ignored.
 */
MUST_USE struct usp_error *opener_open(struct opener *opener, const struct chunk *chunk,
                                       struct cursor *columns, unsigned column_count);
void opener_free(struct opener *opener);

RETURNS_ERROR struct usp_error *error_malformed(void);

/* NULL is stored as the empty string. */
static inline void put_string(struct buffer *out, const char *text)
{
    buffer_put(out, text ? text : "", (text ? strlen(text) : 0) + 1);
}

static inline const char *cursor_optional_string(struct cursor *cursor)
{
    const char *text = cursor_string(cursor);
    return *text ? text : NULL;
}

static inline void put_blob(struct buffer *out, struct bytes bytes)
{
    buffer_put_varint(out, bytes.size);
    buffer_put(out, bytes.data, bytes.size);
}

static inline struct bytes cursor_blob(struct cursor *cursor)
{
    struct cursor slice = cursor_slice(cursor, cursor_varint(cursor));
    return (struct bytes){slice.data, slice.size};
}
