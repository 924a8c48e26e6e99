/* The fields of a perf sample, and of the `extra` bytes that a recording keeps of one. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "perfdata/format.h"

/* Values of 64 bits that may be unaligned. */
struct words {
    const uint8_t *data;
    size_t count;
};

static inline uint64_t word_at(struct words words, size_t index)
{
    uint64_t value;
    memcpy(&value, words.data + index * sizeof(value), sizeof(value));
    return value;
}

struct perf_registers {
    uint64_t abi;        /* PERF_SAMPLE_REGS_ABI_* */
    struct words values; /* one for each bit of the attr's mask */
};

/* Fields that `fields` does not name are zero. Pointers lead into the parsed bytes. */
struct perf_sample {
    uint64_t fields; /* PERF_SAMPLE_* */
    uint64_t id, ip, time, address, stream_id, period;
    int32_t pid, tid;
    uint32_t cpu;

    struct bytes read; /* all of PERF_SAMPLE_READ */
    uint64_t read_format, time_enabled, time_running;
    size_t counter_count;

    struct words callchain;
    struct bytes raw;

    struct bytes branch_stack; /* all of PERF_SAMPLE_BRANCH_STACK */
    struct words branches;     /* three words each, newest first: see perf_sample_branch */
    size_t branch_count;

    struct perf_registers user_registers, interrupt_registers;
    struct bytes stack; /* the valid part of the copy */

    /* With PERF_SAMPLE_WEIGHT_STRUCT, `weight` is the first of three parts. */
    uint64_t weight;
    uint16_t weight2, weight3;
    uint64_t data_source, transaction, physical_address, cgroup, data_page_size, code_page_size;
    struct bytes aux;
    struct bytes rest; /* what follows the known fields */
};

struct perf_branch {
    uint64_t from, to; /* addresses in the process, not frame offsets */
    bool is_mispredicted, is_predicted, in_transaction, is_abort;
    uint16_t cycles;
    uint8_t type; /* PERF_BR_* */
};

struct perf_branch perf_sample_branch(const struct perf_sample *sample, size_t index);

/* What an attr says about the layout of its samples. */
struct sample_layout {
    uint64_t fields; /* sample_type */
    uint64_t read_format, branch_sample_type;
    uint64_t user_register_mask, interrupt_register_mask;
};

/* `attr` is little-endian, of any size, and may be empty. */
struct sample_layout sample_layout_of(struct bytes attr);

/* `body` is little-endian and has no record header. False if it is too short for its fields. */
MUST_USE bool perf_sample_parse(const struct sample_layout *layout, struct bytes body,
                                struct perf_sample *sample);
/* The same for `sample.extra`. */
MUST_USE bool perf_extra_parse(const struct event_info *event, struct bytes extra,
                               struct perf_sample *sample);
/* Appends the chosen fields in perf's layout, then `rest`. A stack copy is never written. */
void perf_sample_put(struct buffer *out, const struct perf_sample *sample, uint64_t fields);
