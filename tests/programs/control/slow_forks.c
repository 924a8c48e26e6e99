/*
 * slow_forks COUNT: spends its time inside fork(), which has many mappings to copy. When standard
 * input ends, each child works for a while and prints its id.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAPPINGS 20000
#define WORK_NS 8000000

static long cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* The work comes last, so that a recorder has had time to find the child. */
static void live(void)
{
    while (getchar() != EOF)
        continue;
    for (long end = cpu_time() + WORK_NS; cpu_time() < end;)
        continue;
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    _exit(0);
}

int main(int count, char **arguments)
{
    long forks = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
    for (int i = 0; i < MAPPINGS; i++)
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            return 1;
    dprintf(STDOUT_FILENO, "ready\n");
    struct pollfd input = {STDIN_FILENO, POLLIN};
    while (forks-- && !poll(&input, 1, 0))
        if (!fork())
            live();
    while (wait(NULL) > 0)
        continue;
    return 0;
}
