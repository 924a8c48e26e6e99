/*
 * Threads that make a known number of calls along known chains: workers [NAME=NUMBER]..
 * Thread N is called worker-N, and runs work > caller_N > middle > inner > probed.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>

#include "staging.h"

#define CALLS_BETWEEN_PAUSES 25

static long threads = 1, calls = 1;
static long rate;     /* calls a second, over all threads; 0 for no pauses */
static long spin;     /* microseconds on the CPU in each call */
static long writes;   /* each call writes (its number % 100) bytes to descriptor 100 + N */
static long faults;   /* each call touches a new page */
static long pin;      /* thread N runs on CPU N */
static long children; /* processes that do the same work, forked after the gate */

__attribute__((section(".probes"), used)) volatile unsigned short shop_sale_semaphore;
static pthread_barrier_t barrier;

/* Starts with a push, which the kernel emulates instead of stepping through it. */
void probed(void);
__asm__(".text\n.globl probed\n.type probed, @function\nprobed:\n.cfi_startproc\n"
        "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset %rbx, -16\n"
        "pop %rbx\n.cfi_def_cfa_offset 8\n.cfi_restore %rbx\n"
        "ret\n.cfi_endproc\n.size probed, . - probed\n");

FRAME void burn(void)
{
    spin_for(spin * 1000);
}

FRAME void send_bytes(long thread, long call)
{
    static const char bytes[100];
    check(write(100 + thread, bytes, call % 100) >= 0, "write");
}

FRAME void touch_page(void)
{
    *(volatile char *)calloc(1, 1 << 20) = 1;
}

FRAME void sell(void)
{
    if (shop_sale_semaphore)
        DTRACE_PROBE(shop, sale);
}

FRAME void inner(long thread, long call)
{
    probed();
    sell();
    if (spin)
        burn();
    if (writes)
        send_bytes(thread, call);
    if (faults)
        touch_page();
}

FRAME void middle(long thread, long call)
{
    inner(thread, call);
}

#define CALLER(number)                                                                             \
    FRAME void caller_##number(long thread, long call)                                             \
    {                                                                                              \
        volatile char padding[64 << (number)];                                                     \
        padding[0] = 0;                                                                            \
        middle(thread, call + padding[0]);                                                         \
    }
CALLER(0)
CALLER(1)
CALLER(2)
CALLER(3)

FRAME void pause_until(int64_t time)
{
    sleep_until(time);
}

FRAME void *work(void *argument)
{
    static void (*const callers[])(long, long) = {caller_0, caller_1, caller_2, caller_3};
    long thread = (long)argument;
    char name[16];
    snprintf(name, sizeof(name), "worker-%ld", thread);
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    cpu_set_t cpus = {0};
    CPU_SET(thread, &cpus);
    check(!pin || !sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
    int64_t start = read_clock(CLOCK_MONOTONIC);
    for (long call = 0; call < calls; call++) {
        callers[thread % 4](thread, call);
        if (rate && call % CALLS_BETWEEN_PAUSES == 0)
            pause_until(start + call * threads * SECOND / rate);
    }
    /* It stays until the process ends, so that a recorder can still read its name. */
    pthread_barrier_wait(&barrier);
    pause();
    return NULL;
}

static void start_threads(void)
{
    pthread_t id;
    pthread_barrier_init(&barrier, NULL, threads + 1);
    for (long i = 0; i < threads; i++)
        check(!pthread_create(&id, NULL, work, (void *)i), "pthread_create");
    pthread_barrier_wait(&barrier);
}

static void let_threads_work(void)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}

static void set_option(const char *word)
{
    static const struct {
        const char *prefix;
        long *value;
    } options[] = {
        {"threads=", &threads}, {"calls=", &calls},       {"rate=", &rate},
        {"spin=", &spin},       {"writes=", &writes},     {"faults=", &faults},
        {"pin=", &pin},         {"children=", &children}, {0},
    };
    size_t i = 0;
    while (options[i].prefix && strncmp(word, options[i].prefix, strlen(options[i].prefix)) != 0)
        i++;
    check(options[i].prefix != NULL, word);
    *options[i].value = strtol(word + strlen(options[i].prefix), NULL, 10);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        set_option(words[i]);
    for (int i = 0, null = open("/dev/null", O_WRONLY); writes && i < threads; i++)
        dup2(null, 100 + i);
    start_threads();
    gate();
    let_threads_work();
    for (long i = 0; i < children; i++) {
        int status, child = fork();
        check(child >= 0, "fork");
        if (!child) {
            start_threads();
            let_threads_work();
            return 0;
        }
        check(waitpid(child, &status, 0) == child && !status, "the child");
    }
    gate();
    return 0;
}
