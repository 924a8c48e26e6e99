/*
 * A child spins all the time, and at the end prints when it was really running. Each byte on
 * standard input starts a burst of calls to probed(), in a new thread or process by turns.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
#define CALLS_IN_A_BURST 400
#define NS_BETWEEN_CALLS 25000
#define LONGEST_INTERRUPT_NS 100000
#define MAX_BURSTS 100000

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

KEEP void probed(void)
{
    __asm__ volatile("" ::: "rbx");
}

KEEP static void *burst(void *unused)
{
    for (int call = 0; call < CALLS_IN_A_BURST; call++) {
        probed();
        uint64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + NS_BETWEEN_CALLS;
        while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
            continue;
    }
    return unused;
}

/* On one CPU, since each CPU has a timer of its own for a thread. */
KEEP static void spin(const atomic_bool *is_over)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
    char *runs;
    size_t size;
    FILE *log = open_memstream(&runs, &size);
    pid_t parent = getppid();
    uint64_t start = read_clock(CLOCK_MONOTONIC), last = start;
    printf("%d\n", getpid());
    fflush(stdout);
    for (unsigned turn = 1; !*is_over && (turn % 65536 || getppid() == parent); turn++) {
        uint64_t now = read_clock(CLOCK_MONOTONIC);
        if (now - last > LONGEST_INTERRUPT_NS) {
            fprintf(log, "%lu %lu\n", start, last);
            start = now;
        }
        last = now;
    }
    fclose(log);
    printf("%s%lu %lu\n", runs, start, last);
    exit(0);
}

int main(void)
{
    static pthread_t threads[MAX_BURSTS];
    atomic_bool *is_over = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (getchar() == EOF)
        return 0;
    if (!fork())
        spin(is_over);
    int count = 0;
    for (int turn = 0; count < MAX_BURSTS && getchar() != EOF; turn++) {
        if (turn % 2)
            pthread_create(&threads[count++], NULL, burst, NULL);
        else if (!fork())
            _exit(burst(NULL) != NULL);
    }
    while (count)
        pthread_join(threads[--count], NULL);
    *is_over = 1;
    while (wait(NULL) > 0)
        continue;
    return 0;
}
