/* Walks the calling thread's stack with no lock, no allocation and no fault. One for a thread. */
#pragma once

#include <ucontext.h>

#include "inprocess/sampler/channel.h"
#include "model/stack_status.h"

struct own_walker;

/* Hears of a region before any frame refers to it. False abandons the walk. */
struct region_listener {
    bool (*announce)(void *context, const struct region_message *region);
    void *context;
};

size_t own_walker_size(void);
/* `memory` is zeroed and aligned to 64 bytes. Most of it is touched only when it is needed. */
struct own_walker *own_walker_place(void *memory, bool is_first_thread,
                                    struct region_listener listener);

struct own_stack {
    uint64_t *frames; /* packed, innermost first */
    uint32_t capacity, depth;
    enum stack_status status;
};

/* False if the listener refused. `now` is on clock_now's clock. */
bool own_walk(struct own_walker *walker, const mcontext_t *registers, uint64_t now,
              struct own_stack *stack);
