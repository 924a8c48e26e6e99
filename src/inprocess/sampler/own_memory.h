/* Reads this process's memory at addresses that may be bad. Safe in a signal handler. */
#pragma once

#include "base/macros.h"

#define OWN_PAGE_SIZE 4096ULL

/* False, and no fault, unless all of it is readable. */
bool peek(void *copy, uint64_t address, size_t size);
/* Leaves out the part that lies in a second page, if that is unreadable. */
void peek_up_to(void *copy, uint64_t address, size_t size);

/* The readable pages below the top of a thread's own stack, which stay while the thread does. */
struct stack_extent {
    uint64_t low, top;
    bool is_whole;           /* the page below `low` cannot be read */
    bool is_of_first_thread; /* set by the owner */
};

/*
 * The lowest address from which the calling thread may read up to `extent->top` without a check;
 * that is `top` itself if `sp` is on another stack, such as a fiber's.
 */
uint64_t stack_extent_reach(struct stack_extent *extent, uint64_t sp);
