/* Walks copies of user stacks, as perf's PERF_SAMPLE_STACK_USER gives them. */
#pragma once

#include "model/timeline.h"
#include "unwind/table_store.h"

/* Belongs to one thread. Walkers of one timeline may share a store. */
struct copy_walker;

struct stack_copy {
    uint64_t abi;           /* PERF_SAMPLE_REGS_ABI_* */
    uint64_t register_mask; /* sample_regs_user of an x86 recording */
    const void *registers;  /* a 64-bit word for each bit; may be unaligned */
    struct bytes stack;     /* the valid bytes, from the stack pointer up */
    const struct image *image;
    uint64_t time;
};

MUST_USE struct copy_walker *copy_walker_new(struct table_store *tables);
void copy_walker_free(struct copy_walker *walker);
DEFINE_AUTO(copy_walker, copy_walker_free)

/*
 * Writes up to `capacity` frames, innermost first. Frames in a BINARY_JIT hold the plain address.
 */
enum stack_status copy_walk(struct copy_walker *walker, const struct stack_copy *copy,
                            struct frame *frames, uint32_t capacity, uint32_t *depth);
