/*
 * A case runs under a thread name of its own, so a test knows which samples must hold its chain
 * without consulting their stacks. CASE_MS in the environment sets its CPU time. With CASE_PARKS,
 * the program keeps changing its mappings, so that the kernel must park its stacks.
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls, used))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"), used))
#endif

/*
 * The clock runs on while a host holds its virtual machine up, and while a large stack is being
 * parked. Neither yields samples.
 */
#define LONGEST_ROUND_NS 400000

static __thread long long time_left, last_time;
static void *changing_page;

static inline __attribute__((always_inline)) long long cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static FRAME void case_begin(const char *name)
{
    const char *length = getenv("CASE_MS");
    if (getenv("CASE_PARKS") && !changing_page)
        changing_page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    time_left = (length ? strtol(length, NULL, 10) : 50) * 1000000LL;
    last_time = cpu_time();
    prctl(PR_SET_NAME, name);
}

static FRAME bool case_goes_on(void)
{
    if (changing_page)
        mprotect(changing_page, 1, PROT_READ | PROT_EXEC);
    long long spent = cpu_time() - last_time;
    last_time += spent;
    time_left -= spent < LONGEST_ROUND_NS ? spent : LONGEST_ROUND_NS;
    if (time_left > 0)
        return true;
    prctl(PR_SET_NAME, "between");
    return false;
}

/* Runs the next statement in rounds of `count`, until the case's time is up. */
#define REPEAT(name, count)                                                                        \
    for (case_begin(name); case_goes_on();)                                                        \
        for (volatile int round = 0; round < (count); round++)

static FRAME void work(const char *name)
{
    REPEAT(name, 20000)
    {
        /* A rule that needs one of these must find where it was saved. */
        __asm__ volatile("mov $-1, %%rbx; mov %%rbx, %%r12" : : : "rbx", "r12");
    }
}
