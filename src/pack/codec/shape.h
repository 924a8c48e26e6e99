/*
 * A shape lists the fields of one kind of record. Blocks carry their shapes, so a decoder knows
 * nothing of perf's events, and a new kind of record needs no new version of the format.
 */
#pragma once

#include "pack/codec/column.h"

#define MAX_SHAPES 1024
#define MAX_FIELDS 32
#define MAX_LANES 256
#define RECORD_HEADER_SIZE 8
#define BRANCH_WORDS 3

/* These numbers are part of the format. */
enum method {
    METHOD_BYTES = 0,      /* whatever the other fields leave */
    METHOD_HEADER = 1,     /* a: the record's type */
    METHOD_DELTA32 = 2,    /* an integer near the lane's last */
    METHOD_DELTA64 = 3,    /* the same */
    METHOD_MAPPING = 4,    /* an address, then bytes that start with a length */
    METHOD_THREAD = 5,     /* pid and tid */
    METHOD_IP = 6,         /* a word that later fields repeat */
    METHOD_WORDS = 7,      /* a words */
    METHOD_LIST = 8,       /* n, then a + n * b words */
    METHOD_RAW = 9,        /* a 32-bit size, then bytes */
    METHOD_BRANCHES = 10,  /* n, a words, n branches, then n * b words; takes two lanes */
    METHOD_REGISTERS = 11, /* abi, then unless it is 0, a words; number b is the stack pointer */
    METHOD_STACK = 12,     /* size, then unless it is 0, bytes and the size in use; two lanes */
    METHOD_COUNT
};

struct field {
    uint8_t method, lane, a, b;
};

struct shape {
    uint8_t field_count;
    struct field fields[MAX_FIELDS];
};

/* A stretch of the input: a record, or bytes that are not understood. */
struct item {
    uint32_t shape;
    uint32_t slack; /* the size of its BYTES, or of the bytes of its MAPPING */
};

/* How a block divides into items. */
struct plan {
    struct column shapes; /* of struct shape */
    struct column items;  /* of struct item */
    bool big_endian;
};

/* Whether `record` is laid out as `shape` says; if so, sets `*slack`. */
bool shape_fits(const struct shape *shape, struct bytes record, bool big_endian, uint32_t *slack);
