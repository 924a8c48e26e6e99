/* Reads the bytes that a pack holds, as a stream, in bounded memory. */
#pragma once

#include "base/error.h"

/* How much of a file's start is_pack needs to see. */
#define PACK_HEAD_SIZE 8

bool is_pack(struct bytes head);

struct pack_reader;

/*
 * `head` is what has already been read from `fd`: any amount, or none. It is copied. `fd` may be
 * a pipe and stays the caller's. `name` is for messages, and must outlive the reader.
 */
MUST_USE struct usp_error *pack_reader_open(int fd, struct bytes head, const char *name,
                                            struct pack_reader **reader);
void pack_reader_close(struct pack_reader *reader);

/*
 * The next piece of the original, valid until the next call; it is empty at the end. Waits only
 * for that piece, so a live pack can be followed. A cut or damaged pack gives all its whole blocks
 * up to the fault, then USP_ERROR_DAMAGED with the offset.
 */
MUST_USE struct usp_error *pack_reader_next(struct pack_reader *reader, struct bytes *piece);

/*
 * The same, in the manner of read(2): `*got` is at most `size`, and 0 only at the end or with an
 * error. Use one of the two calls on a reader, not both.
 */
MUST_USE struct usp_error *pack_reader_read(struct pack_reader *reader, void *data, size_t size,
                                            size_t *got);

DEFINE_AUTO(pack_reader, pack_reader_close)
