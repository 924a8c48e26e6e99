/*
 * Waits in known ways: waits STEP..
 * Each step runs in the function of that name, and prints the name and the nanoseconds it took.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

#include "staging.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static int pipe_ends[2];

static void start_helper(void *(*function)(void *))
{
    pthread_t helper;
    check(!pthread_create(&helper, NULL, function, NULL), "pthread_create");
    pthread_detach(helper);
    pthread_barrier_wait(&barrier);
}

/* For a thread that never sleeps, this grows only while a hypervisor has taken its CPU away. */
static int64_t unaccounted_time(void)
{
    char line[100];
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    check(file && fgets(line, sizeof(line), file), "schedstat");
    int64_t off_cpu = read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID);
    fclose(file);
    int64_t queued = strtoll(strchr(line, ' '), NULL, 10);
    return off_cpu - queued;
}

/* Prints a line "stolen" as well. */
FRAME void run(void)
{
    int64_t before = unaccounted_time();
    spin_for(300 * MS);
    printf("stolen %lld\n", (long long)(unaccounted_time() - before));
}

FRAME void doze(void)
{
    sleep_for(900 * MS);
}

FRAME void *hold_lock(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&barrier);
    sleep_for(400 * MS);
    pthread_mutex_unlock(&mutex);
    return unused;
}

FRAME void take_lock(void)
{
    start_helper(hold_lock);
    pthread_mutex_lock(&mutex);
}

FRAME void *feed_pipe(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 10; i++) {
        sleep_for(50 * MS);
        check(write(pipe_ends[1], "x", 1) == 1, "write");
    }
    close(pipe_ends[1]);
    return unused;
}

FRAME void read_pipe(void)
{
    start_helper(feed_pipe);
    for (char byte; read(pipe_ends[0], &byte, 1) > 0;)
        continue;
}

static int child_sleep(void *unused)
{
    sleep_for(100 * MS);
    return unused != NULL;
}

/* The one uninterruptible wait that needs no disk. */
FRAME void await_vfork(void)
{
    static char stack[1 << 16] __attribute__((aligned(16)));
    check(clone(child_sleep, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) > 0, "clone");
}

FRAME void *compete(void *unused)
{
    pthread_barrier_wait(&barrier);
    spin_for(200 * MS);
    return unused;
}

FRAME void share_cpu(void)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    check(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
    start_helper(compete);
    spin_for(200 * MS);
}

FRAME void short_naps(void)
{
    for (int i = 0; i < 50; i++)
        sleep_for(MS);
}

FRAME void long_naps(void)
{
    for (int i = 0; i < 3; i++)
        sleep_for(60 * MS);
}

FRAME void *wait_for_ever(void *unused)
{
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

FRAME void leave_waiter(void)
{
    start_helper(wait_for_ever);
}

FRAME void wait_at_gate(void)
{
    gate();
}

int main(int count, char **words)
{
#define STEP(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }
    static const struct step {
        const char *name;
        void (*function)(void);
    } steps[] = {
        STEP(run),
        STEP(doze),
        STEP(take_lock),
        STEP(read_pipe),
        STEP(await_vfork),
        STEP(share_cpu),
        STEP(short_naps),
        STEP(long_naps),
        STEP(leave_waiter),
        STEP(wait_at_gate),
        {0},
    };
    check(!pipe(pipe_ends), "pipe");
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 1; i < count; i++) {
        const struct step *step = steps;
        while (step->name && strcmp(step->name, words[i]) != 0)
            step++;
        check(step->name != NULL, words[i]);
        int64_t start = read_clock(CLOCK_MONOTONIC);
        step->function();
        printf("%s %lld\n", step->name, (long long)(read_clock(CLOCK_MONOTONIC) - start));
    }
    return 0;
}
