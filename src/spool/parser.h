/* Finds the chunks in bytes that come in pieces of any size, and skips what is damaged. */
#pragma once

#include "spool/chunk.h"

/* What is wrong with the input so far. All zero means whole. */
struct damage {
    uint64_t regions;            /* runs of bytes that are no good chunk */
    uint64_t bytes;              /* in those */
    uint64_t first_offset;       /* of the first of them */
    uint64_t unfinished_copies;  /* that have no end chunk */
    uint64_t wrong_tallies;      /* end chunks that vouch for other chunks than were found */
    uint64_t malformed_chunks;   /* with a good checksum, and contents that make no sense */
    uint64_t unreadable_samples; /* known to be in damaged chunks, or to depend on those */
};

static inline bool damage_found(const struct damage *damage)
{
    return damage->regions || damage->unfinished_copies || damage->wrong_tallies ||
           damage->malformed_chunks || damage->unreadable_samples;
}

void damage_add(struct damage *sum, const struct damage *more);

struct chunk_parser;

/* Expects a copy: a file header, chunks, an end chunk. More copies may follow, as after cat. */
MUST_USE struct chunk_parser *chunk_parser_new(void);
void chunk_parser_free(struct chunk_parser *parser);
DEFINE_AUTO(chunk_parser, chunk_parser_free)

MUST_USE struct usp_error *chunk_parser_feed(struct chunk_parser *parser, const void *data,
                                             size_t size);
/* Says that no more bytes will come. Call chunk_parser_next after it until that gives NULL. */
void chunk_parser_finish(struct chunk_parser *parser);
/*
 * The next verified chunk, which the caller releases, or NULL if more bytes are needed. End chunks
 * are checked and not returned. Fails for input that is no recording or of a newer major version.
 */
MUST_USE struct usp_error *chunk_parser_next(struct chunk_parser *parser, struct chunk **chunk);

/* Whether the last thing seen was an end chunk. */
bool chunk_parser_is_closed(const struct chunk_parser *parser);
const struct damage *chunk_parser_damage(const struct chunk_parser *parser);

/* A chunk in a regular file. Bulky kinds are left there unread, and `chunk` is NULL. */
struct chunk_place {
    struct chunk_header header;
    uint64_t offset;
    uint64_t identity; /* equal for equal chunks */
    struct chunk *chunk;
};

/* A parser that reads a regular file itself, from `offset`, for chunk_parser_next_place. */
MUST_USE struct chunk_parser *chunk_parser_for_file(int fd, uint64_t offset, const char *name);
MUST_USE struct usp_error *chunk_parser_next_place(struct chunk_parser *parser,
                                                   struct chunk_place *place, bool *found);

/* Reads `fd` to its end into `sink`, and adds to `damage`. `start` was already read from it. */
MUST_USE struct usp_error *read_chunks(int fd, struct bytes start, const char *name,
                                       struct chunk_sink *sink, struct damage *damage);
