/* work MILLISECONDS [family|deep]: spins in main, outer and leaf, with a secret on the stack. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static long milliseconds;

static long time_used(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

APART static void leaf(void)
{
    for (long end = time_used() + milliseconds; time_used() < end;)
        for (int i = 0; i < 200000; i++)
            KEEP(i);
}

APART static void outer(void)
{
    char secret[64];
    snprintf(secret, sizeof(secret), "password-%d-on-the-stack", 42);
    KEEP(secret);
    leaf();
    KEEP(secret);
}

APART static void below_large_frame(void)
{
    char large[32768];
    KEEP(large);
    outer();
    KEEP(large);
}

static void *in_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "a 12 [3] (b)");
    outer();
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[2] : "";
    milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (!strcmp(mode, "deep")) {
        below_large_frame();
        return 0;
    }
    if (!strcmp(mode, "family")) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
        if (fork())
            wait(NULL);
    }
    outer();
    return 0;
}
