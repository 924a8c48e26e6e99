/*
 * Lossless compression for perf.data, specified in docs/pack-format.md. This folder needs only
 * libzstd, libc, pthreads and the headers base/cursor.h and base/macros.h.
 *
 * The calls on one packer or unpacker must come from one thread at a time.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

#define PACK_MAGIC "\x89USPACK\n"
#define PACK_MAGIC_SIZE 8
#define PACK_VERSION 1

#define PACK_MAX_LEVEL 19
#define PACK_MAX_THREADS 64
#define PACK_MIN_BLOCK_SIZE (1U << 10)
#define PACK_MAX_BLOCK_SIZE (32U << 20)
#define PACK_DEFAULT_BLOCK_SIZE (16U << 20)

enum pack_status {
    PACK_OK,
    PACK_NO_MEMORY,   /* or no thread could start */
    PACK_IO_FAILED,   /* a callback said so */
    PACK_NOT_A_PACK,  /* the magic is missing */
    PACK_NEW_VERSION, /* written in a later version of the format */
    PACK_CUT,         /* the input ends before the pack does */
    PACK_DAMAGED,
};

/* A number out of range is taken as the nearest one in range, and 0 as the default. */
struct packer_options {
    unsigned level; /* zstd's; by default it depends on the size of the input */
    unsigned threads;
    size_t block_size;
    /* Writes all the bytes, or returns false. Called from any thread, one call at a time. */
    bool (*write)(void *context, const void *data, size_t size);
    void *context;
};

struct pack_summary {
    uint64_t original_size, packed_size;
    uint64_t precompressed_size; /* of the records that `perf record -z` had compressed */
    bool is_perf_data;
    bool holds_stack_memory;
    bool lacks_events; /* so its samples, which may hold stack memory, were not understood */
};

struct packer;

/* NULL if memory or threads are lacking. */
MUST_USE struct packer *packer_new(const struct packer_options *options);
void packer_free(struct packer *packer);

/*
 * Reads the events from the perf.data file at `fd`, without moving its offset. Worth calling first
 * if the input does not start with them: they follow its data, or it is one of the `data.N` files
 * of `perf record --threads`. Only the size of the pack depends on it.
 */
void packer_learn_events(struct packer *packer, int fd);

/* Room for at least one byte of input. Fill some, and say how much with packer_commit. */
MUST_USE enum pack_status packer_reserve(struct packer *packer, uint8_t **room, size_t *size);
MUST_USE enum pack_status packer_commit(struct packer *packer, size_t size);
/* The two calls above, with a copy between them. */
MUST_USE enum pack_status packer_write(struct packer *packer, const void *data, size_t size);
/* Sends the whole records so far on their way as a block, without waiting for it. */
MUST_USE enum pack_status packer_flush(struct packer *packer);
/*
 * Writes all that is left, and the end mark unless the input was broken off, in which case the
 * pack reads as cut. Only packer_free may follow.
 */
MUST_USE enum pack_status packer_finish(struct packer *packer, bool input_is_whole,
                                        struct pack_summary *summary);

struct unpacker_options {
    unsigned threads;
    /* As read(2): the count, 0 at the end, or -1. Called only from within unpacker_next. */
    ssize_t (*read)(void *context, void *data, size_t size);
    /* Whether `read` would return at once; NULL if it always does. Bounds the reading ahead. */
    bool (*is_ready)(void *context);
    void *context;
};

struct unpacked {
    struct bytes bytes;       /* valid until the next call; empty at the end, and with a fault */
    uint64_t original_offset; /* of these bytes, or of the first that a fault withholds */
    uint64_t pack_offset;     /* of the block, or of the fault */
    uint32_t version;         /* of the format */
};

struct unpacker;

MUST_USE struct unpacker *unpacker_new(const struct unpacker_options *options);
void unpacker_free(struct unpacker *unpacker);

/* The next block. After PACK_DAMAGED, another call goes on with the next block that is sound. */
MUST_USE enum pack_status unpacker_next(struct unpacker *unpacker, struct unpacked *block);
