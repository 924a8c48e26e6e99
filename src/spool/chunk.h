/* The unit of a recording. Files, pipes and sockets all carry the same chunks. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

#define SPOOL_FILE_HEADER_SIZE 16
#define CHUNK_HEADER_SIZE 64
#define SPOOL_MAJOR_VERSION 1
#define SPOOL_MINOR_VERSION 0
/* Of a payload, stored or decompressed. Writers aim for a few hundred kilobytes. */
#define CHUNK_MAX_PAYLOAD (64u << 20)

/* The numbers are stored. Readers skip kinds that they do not know. */
enum chunk_kind {
    /* Definitions: each decodes alone, and every copy of the source needs them all. */
    CHUNK_CATALOG = 1, /* properties, events and binaries */
    CHUNK_SYMBOLS = 2,
    /* Each decodes alone. */
    CHUNK_TRACKING = 3,
    CHUNK_NOTES = 4,
    CHUNK_CARRIED = 5,
    CHUNK_AUX = 6,
    /* Each needs the earlier chunks of its segment. */
    CHUNK_SAMPLES = 7,
    CHUNK_PROBES = 8, /* probes and tracepoints */
    CHUNK_OFF_CPU = 9,
    /* Belongs to one copy and to no source: whoever writes the copy ends it. */
    CHUNK_END = 10,
};

static inline bool chunk_is_definition(unsigned kind)
{
    return kind == CHUNK_CATALOG || kind == CHUNK_SYMBOLS;
}

static inline bool chunk_has_samples(unsigned kind)
{
    return kind >= CHUNK_SAMPLES && kind <= CHUNK_OFF_CPU;
}

struct chunk_header {
    uint8_t kind;
    bool ends_segment; /* no later chunk has this segment's number */
    uint16_t event;    /* for samples */
    uint64_t source;   /* random; ids of events, binaries and segments count within it */
    uint32_t segment;  /* unique in the source; a chunk that decodes alone has its own */
    uint32_t sequence; /* from 0 within the segment */
    uint32_t count;    /* samples or other records */
    uint64_t first_time, last_time;
    uint32_t stored_size, raw_size; /* of the payload */
};

/* Immutable and shared by all destinations. */
struct chunk {
    atomic_uint references;
    struct chunk_header header;
    size_t size;
    uint8_t bytes[]; /* as stored: the header, then the payload */
};

/* "samples", "off-cpu" and so on; NULL for a kind from a later version. */
const char *chunk_kind_name(unsigned kind);

struct chunk *chunk_retain(struct chunk *chunk);
void chunk_release(struct chunk *chunk);
DEFINE_AUTO(chunk, chunk_release)

/* Where chunks go. `put` is called from any thread, and retains what it keeps. */
struct chunk_sink {
    struct usp_error *(*put)(struct chunk_sink *sink, struct chunk *chunk);
    /*
     * A sink adds 1 when a reader needs a fresh start. Writers then end their segments at their
     * next flush.
     */
    atomic_uint restarts_wanted;
};

/* What one copy of a recording holds so far: its end chunk vouches for that. */
struct copy_tally {
    uint64_t chunk_count, size, digest;
};

/* A copy is the file header, chunks, and an end chunk. */
void copy_begin(struct copy_tally *tally, uint8_t header[SPOOL_FILE_HEADER_SIZE]);
void copy_count(struct copy_tally *tally, const struct chunk *chunk);
MUST_USE struct usp_error *copy_end(const struct copy_tally *tally, struct chunk **end);

/* Whether a file starts like a recording. 8 bytes tell; this many do even if those are damaged. */
#define SPOOL_SNIFF_SIZE 20
bool is_spool_file(const void *start, size_t size);
