/*
 * Reads the clock in a loop, some frames deep, and prints the median gap in nanoseconds: under a
 * profiler, that is the time for which a sample holds the thread. held FRAMES MILLISECONDS
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Far above a reading of the clock, and below any interrupt. */
#define LEAST_GAP 500
/* Lets a recorder finish loading what it needs. */
#define WARM_UP 50000000
#define MAX_GAPS (1 << 20)

static int64_t gaps[MAX_GAPS];
static size_t gap_count;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void watch_clock(int64_t length)
{
    int64_t start = now() + WARM_UP;
    for (int64_t last = 0, time; (time = now()) < start + length; last = time)
        if (last > start && time - last > LEAST_GAP && gap_count < MAX_GAPS)
            gaps[gap_count++] = time - last;
}

__attribute__((noinline)) static int descend(long frames, int64_t length)
{
    /* About the size of a frame in real programs. */
    volatile char locals[96];
    locals[0] = 0;
    if (frames > 1)
        descend(frames - 1, length);
    else
        watch_clock(length);
    return locals[0];
}

static int compare(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    descend(strtol(words[1], NULL, 10), strtol(words[2], NULL, 10) * 1000000);
    qsort(gaps, gap_count, sizeof(*gaps), compare);
    printf("%lld\n", (long long)gaps[gap_count / 2]);
    return 0;
}
