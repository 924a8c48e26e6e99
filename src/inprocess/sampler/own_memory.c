#include "inprocess/sampler/own_memory.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define RED_ZONE_SIZE 128
/* Keeps one sample short. The next goes on from there. */
#define MAX_PROBES 64

extern void *__libc_stack_end;

/* The kernel reads the mask before it refuses the operation. */
static bool is_readable(uint64_t address)
{
    return address >= OWN_PAGE_SIZE && syscall(SYS_rt_sigprocmask, -1, address & -8ULL, NULL, 8) &&
           errno == EINVAL;
}

__attribute__((no_sanitize("address", "thread"))) bool peek(void *copy, uint64_t address,
                                                            size_t size)
{
    struct iovec to = {copy, size}, from = {(void *)address, size};
    long got = syscall(SYS_process_vm_readv, gettid(), &to, 1, &from, 1, 0);
    if (got >= 0 || errno == EFAULT)
        return got == (long)size;
    /* A sandbox forbids that call. */
    for (size_t i = 0; i < size; i++) {
        if ((!i || (address + i) % OWN_PAGE_SIZE == 0) && !is_readable(address + i))
            return false;
        ((uint8_t *)copy)[i] = *(const volatile uint8_t *)(address + i);
    }
    return true;
}

void peek_up_to(void *copy, uint64_t address, size_t size)
{
    if (!peek(copy, address, size))
        peek(copy, address, MIN(size, OWN_PAGE_SIZE - address % OWN_PAGE_SIZE));
}

uint64_t stack_extent_reach(struct stack_extent *extent, uint64_t sp)
{
    /* glibc keeps a thread's descriptor just above its stack, but for the first thread's. */
    bool is_first_stack = extent->is_of_first_thread;
    uint64_t top = is_first_stack ? (uint64_t)__libc_stack_end : (uint64_t)pthread_self();
    if (top != extent->top)
        *extent = (struct stack_extent){top & -OWN_PAGE_SIZE, top, false, is_first_stack};
    uint64_t wanted = sp - RED_ZONE_SIZE;
    for (unsigned i = 0; i < MAX_PROBES && wanted < extent->low && !extent->is_whole; i++) {
        uint64_t page = extent->low - OWN_PAGE_SIZE;
        /* The first stack has no fixed end: reading the page below it would make it grow. */
        if (is_first_stack && syscall(SYS_msync, page, OWN_PAGE_SIZE, MS_ASYNC))
            break;
        extent->is_whole = !is_readable(page);
        if (!extent->is_whole)
            extent->low = page;
    }
    return sp >= extent->low && sp < top ? MAX(wanted, extent->low) : top;
}
