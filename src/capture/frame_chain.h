/* The call chains that the kernel makes by following frame pointers. */
#pragma once

#include "base/cursor.h"
#include "model/timeline.h"
#include "unwind/table_store.h"

/* Takes up to MAX_KERNEL_FRAMES off the front of a chain, and leaves it at the first user frame. */
uint32_t take_kernel_chain(struct cursor *chain, uint32_t kernel_binary, struct frame *frames);

struct frame_chain {
    struct cursor addresses;
    uint64_t abi; /* PERF_SAMPLE_REGS_ABI_* */
    const struct image *image;
    uint64_t time;
    struct table_store *tables;
};

/*
 * Appends the addresses as far as they point into code. The kernel follows rbp whatever it holds,
 * so after a function whose CFI shows no frame pointer comes an unknown frame, for the callers that
 * may have been skipped, and the stack does not count as whole.
 */
enum stack_status check_frame_chain(struct frame_chain *chain, struct frame *frames,
                                    uint32_t *depth, uint32_t capacity);
