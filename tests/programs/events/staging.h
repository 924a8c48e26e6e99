/* What the programs in this folder share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its frame. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#else
#define FRAME __attribute__((noinline, disable_tail_calls))
#endif
#define INLINE static inline __attribute__((always_inline))
#define MS 1000000LL
#define SECOND (1000 * MS)

INLINE void check(int is_fine, const char *what)
{
    if (!is_fine) {
        perror(what);
        exit(1);
    }
}

INLINE int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

INLINE void sleep_until(int64_t time)
{
    struct timespec until = {time / SECOND, time % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL))
        continue;
}

INLINE void sleep_for(int64_t length)
{
    sleep_until(read_clock(CLOCK_MONOTONIC) + length);
}

/* Counts time on the CPU, so that the load of the machine makes no difference. */
INLINE void spin_for(int64_t length)
{
    int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + length;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

/* With GATED set, writes a line and waits for one, so that a test can attach or look. */
INLINE void gate(void)
{
    char line;
    if (getenv("GATED") && (write(1, "\n", 1) != 1 || read(0, &line, 1) != 1))
        exit(0);
}
