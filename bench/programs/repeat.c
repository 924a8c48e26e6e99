/*
 * Repeats one small thing, and prints the nanoseconds of CPU time that it took on average:
 * repeat getppid|mmap|switch|call COUNT
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];

static void ask_parent(void)
{
    getppid();
}

static void map_page(void)
{
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void exchange(void)
{
    char byte = 0;
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
        exit(1);
}

/* On the same CPU, so that each exchange is two switches. */
static void start_echo(void)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) || pipe(there) || pipe(back))
        exit(1);
    if (fork())
        return;
    close(there[1]);
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    exit(0);
}

/* Starts with a push, which the kernel emulates under a uprobe. */
__attribute__((noinline)) void probed(void)
{
    __asm__ volatile("" ::: "rbx");
}

int main(int count, char **words)
{
    static const struct action {
        const char *name;
        void (*run)(void);
    } actions[] = {
        {"getppid", ask_parent}, {"mmap", map_page}, {"switch", exchange}, {"call", probed}, {0},
    };
    const struct action *action = actions;
    while (count == 3 && action->name && strcmp(action->name, words[1]) != 0)
        action++;
    if (count != 3 || !action->name)
        return 2;
    if (action->run == exchange)
        start_echo();
    long repeats = strtol(words[2], NULL, 10);
    clock_t start = clock();
    for (long i = 0; i < repeats; i++)
        action->run();
    printf("%.1f\n", 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)repeats);
    return 0;
}
