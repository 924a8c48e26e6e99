/* What perf's records look like, as shapes. Only the encoder knows this. */
#pragma once

#include "pack/codec/shape.h"

enum record_type {
    RECORD_MMAP = 1,
    RECORD_COMM = 3,
    RECORD_EXIT = 4,
    RECORD_THROTTLE = 5,
    RECORD_UNTHROTTLE = 6,
    RECORD_FORK = 7,
    RECORD_SAMPLE = 9,
    RECORD_MMAP2 = 10,
    RECORD_SWITCH_CPU_WIDE = 15,
    RECORD_NAMESPACES = 16,
    RECORD_CALLCHAIN_DEFERRED = 22,
    RECORD_FIRST_OF_USER = 64,
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_AUXTRACE = 71,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

/* As much of a perf_event_attr as decides a layout. */
#define ATTR_PREFIX_SIZE 104

struct layout {
    uint64_t sample_type, read_format, branch_sample_type;
    uint64_t user_registers, interrupt_registers;
    bool has_trailer;
};

/* An attr shorter than ATTR_PREFIX_SIZE is taken to go on with zeros. */
struct layout layout_of_attr(const uint8_t *attr, size_t size, bool big_endian);
bool layout_copies_stacks(const struct layout *layout);
/* The fields after a record's own, as a number below 64. */
unsigned layout_trailer(const struct layout *layout);
/* Where in `record`, which the kernel wrote, its event's id is; 0 if nowhere. */
size_t layout_id_offset(const struct layout *layout, uint32_t type, size_t record_size);

/* `event` is a number that keeps different events' fields apart. */
struct shape shape_of_sample(const struct layout *layout, unsigned event);
struct shape shape_of_record(uint8_t type, unsigned trailer);
/* Bytes with no structure, kept apart by what they are likely to be. */
struct shape shape_of_text(void);
struct shape shape_of_trace(void);

/* Registers and stack copies: once predicted, they have few repeats left for zstd to find. */
bool lane_holds_memory(unsigned lane);
