/*
 * Prints, for several depths, the frames and the CPU ns of a walk by the signal handler's walker,
 * by libunwind's unw_backtrace and by glibc's backtrace, all from one place with warm caches.
 */
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "inprocess/sampler/loaded_code.h"
#include "inprocess/sampler/own_walker.h"

#define MAX_FRAMES 512
#define ROUNDS 15
#define FRAMES_IN_ROUND 200000

static struct own_walker *walker;
static int (*glibc_backtrace)(void **addresses, int size);

static bool accept_region(void *context, const struct region_message *region)
{
    (void)context, (void)region;
    return true;
}

__attribute__((noinline)) static void measure(void)
{
    static uint64_t frames[MAX_FRAMES];
    static void *addresses[MAX_FRAMES];
    ucontext_t context;
    getcontext(&context);
    struct own_stack stack = {frames, MAX_FRAMES};
    int depth = unw_backtrace(addresses, MAX_FRAMES);
    own_walk(walker, &context.uc_mcontext, 0, &stack);
    for (int i = 1; i < depth; i++)
        if ((int)stack.depth != depth || (frames[i] & FRAME_ADDRESS_MASK) != (uint64_t)addresses[i])
            exit(fputs("the walks differ\n", stderr));
    double best[3] = {1e18, 1e18, 1e18};
    for (int round = 0; round < 3 * ROUNDS; round++) {
        int way = round % 3, walks = FRAMES_IN_ROUND / depth / (way == 2 ? 20 : 1);
        uint64_t started = clock_read(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < walks; i++) {
            if (way == 0)
                own_walk(walker, &context.uc_mcontext, 0, &stack);
            else
                (way == 1 ? unw_backtrace : glibc_backtrace)(addresses, MAX_FRAMES);
        }
        double each = (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - started) / walks;
        best[way] = MIN(best[way], each);
    }
    printf("%d %f %f %f\n", depth, best[0], best[1], best[2]);
}

static void descend(int depth);

/* Functions with frames of different sizes, so that each has a rule of its own. */
#define LINK(n)                                                                                    \
    __attribute__((noinline)) static void link_##n(int depth)                                      \
    {                                                                                              \
        volatile char room[8 + 24 * (n)];                                                          \
        room[0] = (char)depth;                                                                     \
        descend(depth - 1);                                                                        \
        room[1] = room[0];                                                                         \
    }
#define LINKS(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9)
#define LINK_NAME(n) link_##n,
LINKS(LINK)

static int go_on(const void *depth, const void *other)
{
    descend(MAX(*(const int *)depth, *(const int *)other));
    return 0;
}

/* Now and then by way of a callback from the C library. */
static void descend(int depth)
{
    static void (*const links[])(int depth) = {LINKS(LINK_NAME)};
    int pair[] = {depth - 4, 0};
    if (depth % 16 == 12)
        qsort(pair, ARRAY_SIZE(pair), sizeof(*pair), go_on);
    else if (depth > 0)
        links[depth * 7 % ARRAY_SIZE(links)](depth);
    else
        measure();
}

int main(void)
{
    void *memory =
        mmap(NULL, own_walker_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* libunwind has a backtrace of its own, which comes first. */
    glibc_backtrace = dlsym(dlopen("libc.so.6", RTLD_NOW), "backtrace");
    if (memory == MAP_FAILED || !glibc_backtrace || !loaded_code_prepare())
        return 1;
    walker = own_walker_place(memory, true, (struct region_listener){accept_region});
    for (int depth = 5; depth < 100; depth *= 4)
        descend(depth);
    return 0;
}
