/*
 * A small runtime that does what its arguments say, in order, and prints its pid:
 *   map=NAME, dump=NAME  describe the code at its present place in a perf map or a jitdump
 *   move                 move the code, and say so in the jitdump
 *   run=COMM             run the code for a tenth of a second of CPU time, as a thread of that name
 *   filler=LINES         add so many lines about other code to the map
 *   sh=COMMAND           run a shell command, with the map's path in $MAP
 *   rest                 sleep for longer than it takes to notice a change in the map
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
static char *code, map_path[64];
static int dump = -1;

static void put(const void *data, size_t size)
{
    if (write(dump, data, size) != (ssize_t)size)
        exit(1);
}

static void start_record(uint32_t type, uint32_t size)
{
    if (dump < 0) {
        char path[64];
        snprintf(path, sizeof(path), "jit-%d.dump", getpid());
        dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
        put((uint32_t[10]){0x4A695444, 1, 40, 62, 0, getpid()}, 40);
        if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
            exit(1);
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put((uint32_t[]){type, 24 + size}, 8);
    put((uint64_t[]){now.tv_sec * 1000000000ULL + now.tv_nsec}, 8);
    put((uint32_t[]){getpid(), getpid()}, 8);
}

static void add_to_dump(const char *name)
{
    start_record(0, 32 + strlen(name) + 1 + sizeof(loop));
    put((uint64_t[]){(uintptr_t)code, (uintptr_t)code, sizeof(loop), 1}, 32);
    put(name, strlen(name) + 1);
    put(loop, sizeof(loop));
}

static void move(void)
{
    uintptr_t old = (uintptr_t)code;
    code = memcpy(code + 256, loop, sizeof(loop));
    start_record(1, 40);
    put((uint64_t[]){(uintptr_t)code, old, (uintptr_t)code, sizeof(loop), 1}, 40);
}

static void add_to_map(const char *name, unsigned long filler)
{
    FILE *map = fopen(map_path, "a");
    if (name)
        fprintf(map, "%lx %zx %s\n", (uintptr_t)code, sizeof(loop), name);
    /* Scattered over a gigabyte around the code, which is the worst case for an index. */
    for (unsigned long i = 0; i < filler; i++)
        fprintf(map, "%lx 40 JS:~never_sampled_%08lu /app/lib/a.js\n",
                (uintptr_t)code + 4096 + (i * 2654435761U % (1 << 24)) * 64, i);
    fclose(map);
}

static __attribute__((noinline)) void run_code(const char *comm)
{
    prctl(PR_SET_NAME, comm);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        ((void (*)(long))code)(1000000);
    prctl(PR_SET_NAME, "jit");
}

int main(int argc, char **argv)
{
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof(loop));
    snprintf(map_path, sizeof(map_path), "/tmp/perf-%d.map", getpid());
    setenv("MAP", map_path, 1);
    printf("%d\n", getpid());
    fflush(stdout);
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *verb = strsep(&value, "=");
        if (!strcmp(verb, "map"))
            add_to_map(value, 0);
        else if (!strcmp(verb, "filler"))
            add_to_map(NULL, strtoul(value, NULL, 10));
        else if (!strcmp(verb, "dump"))
            add_to_dump(value);
        else if (!strcmp(verb, "move"))
            move();
        else if (!strcmp(verb, "run"))
            run_code(value);
        else if (!strcmp(verb, "rest"))
            usleep(700000);
        else if (strcmp(verb, "sh") != 0 || system(value)) // NOLINT(cert-env33-c)
            return 1;
    }
    return 0;
}
