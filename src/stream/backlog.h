/* Chunks that wait their turn, and the count of those that never got one. Zeroed means empty. */
#pragma once

#include "base/vector.h"
#include "model/note.h"
#include "spool/chunk.h"

/* A chunk as the hub hands it to destinations. */
struct delivery {
    struct chunk *chunk;
    /*
     * The hub numbers all chunks from 1; this is the number of the first one of the segment. A copy
     * that takes exactly the births from some number on has only whole segments.
     */
    uint64_t birth;
};

struct backlog {
    struct backlog_entry *first, *last;
    size_t size; /* the memory that it holds; definitions count as nothing, as the hub has them */
};

struct backlog_entry {
    struct backlog_entry *next;
    struct delivery delivery;
    /* In an entry without a chunk: a step that its owner takes at this point. */
    int step;
    uint64_t argument;
};

/* Retains the chunk, if there is one. */
MUST_USE struct usp_error *backlog_push(struct backlog *backlog, struct backlog_entry entry);
MUST_USE struct usp_error *backlog_push_chunk(struct backlog *backlog, struct chunk *chunk);
/* The backlog is not empty. The caller releases the chunk. */
struct backlog_entry backlog_pop(struct backlog *backlog);
void backlog_free(struct backlog *backlog);

struct gap {
    uint64_t source;
    struct note note;
};

struct gaps {
    VECTOR(struct gap) unreported;
    uint64_t samples; /* ever missed */
    bool blames_disk; /* and not a subscriber */
};

/* Counts the records of a chunk that a copy has to do without. */
MUST_USE struct usp_error *gaps_add_chunk(struct gaps *gaps, const struct chunk *chunk);
/* Likewise for records of which only the kind, source and time are known. */
MUST_USE struct usp_error *gaps_add(struct gaps *gaps, const struct chunk_header *like,
                                    uint32_t event, uint64_t count);
/* Turns what is unreported into chunks of notes. */
MUST_USE struct usp_error *gaps_report(struct gaps *gaps, struct backlog *backlog);
void gaps_free(struct gaps *gaps);
