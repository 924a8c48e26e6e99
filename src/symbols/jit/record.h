/* The records of the two files in which runtimes describe the code that they generate. */
#pragma once

#include "base/macros.h"

#define JITDUMP_HEADER_SIZE 40

enum jit_kind {
    JIT_DUMP,
    JIT_PERF_MAP,
    JIT_KIND_COUNT,
};

struct jit_format {
    enum jit_kind kind;
    bool big_endian;
    bool has_times; /* on clock_now's clock */
};

struct jit_record {
    uint64_t length;      /* in the file; may go beyond the bytes that were parsed */
    uint64_t start, size; /* of the code; the size is 0 for a record of anything else */
    uint64_t time;
    uint64_t moved_from; /* if not 0, the name is that of the code that was there */
    struct bytes name;
};

/* Gives where the records start, or 0 if this is no jitdump. */
uint64_t jitdump_parse_header(struct bytes bytes, struct jit_format *format);
/*
 * False if more bytes are needed, or if nothing from here on can make sense. With `is_all`, a line
 * or a name that runs to the end of the bytes ends there.
 */
bool jit_record_parse(const struct jit_format *format, struct bytes bytes, bool is_all,
                      struct jit_record *record);
