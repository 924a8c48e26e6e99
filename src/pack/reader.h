/* Reads the bytes that a pack holds, as a stream, in bounded memory. */
#pragma once

#include "base/error.h"

/* How much of a file's start is_pack needs to see. */
#define PACK_HEAD_SIZE 8

bool is_pack(struct bytes head);

struct pack_source {
    /* Like read(2): `*got` is 0 only at the end. Called on the thread that calls the reader. */
    struct usp_error *(*read)(void *context, void *data, size_t size, size_t *got);
    /*
     * Whether `read` would return without waiting for a writer. Blocks are read and decoded ahead,
     * on other threads, only while it says so; NULL never does.
     */
    bool (*is_ready)(void *context);
    void *context;
    const char *name; /* for messages; must outlive the reader */
    unsigned threads; /* or 0 */
};

struct pack_reader;

/* The source gives the pack from its first byte. */
MUST_USE struct usp_error *pack_reader_open(const struct pack_source *source,
                                            struct pack_reader **reader);
void pack_reader_close(struct pack_reader *reader);

/*
 * The next piece of the original, valid until the next call; it is empty at the end. Waits only
 * for that piece, so a live pack can be followed. A cut or damaged pack gives all its whole blocks
 * up to the fault, then USP_ERROR_DAMAGED with the offset.
 */
MUST_USE struct usp_error *pack_reader_next(struct pack_reader *reader, struct bytes *piece);

/* Whether the last error was damage that the next call would pass over, leaving a gap. */
bool pack_reader_can_go_on(const struct pack_reader *reader);
/* Where in the original the last piece starts, gaps counted; at the end, the original's size. */
uint64_t pack_reader_offset(const struct pack_reader *reader);

/*
 * The same as pack_reader_next, in the manner of read(2): `*got` is at most `size`, and 0 only at
 * the end or with an error. Use one of the two calls on a reader, not both.
 */
MUST_USE struct usp_error *pack_reader_read(struct pack_reader *reader, void *data, size_t size,
                                            size_t *got);

DEFINE_AUTO(pack_reader, pack_reader_close)
