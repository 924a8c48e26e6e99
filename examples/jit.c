/*
 * A tiny JIT that tells the profiler about its code. It compiles programs of one register to
 * x86-64, always into the same page, and prints which of them took the time.
 *
 *   cc -O2 jit.c $(pkg-config --cflags --libs unspool) -o jit
 *   ./jit && unspool report --sort line jit.spool
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <unspool.h>

#define PAGE 4096
#define MAX_LINES 8

/* Its lines run `count` times: + adds, * multiplies and / divides by a number. */
struct program {
    const char *name, *file;
    uint64_t count;
    const char *lines[MAX_LINES];
};

static const struct program programs[] = {
    {"scramble", "scramble.calc", 100000000, {"* 31", "+ 7"}},
    {"shrink", "shrink.calc", 30000000, {"+ 1000003", "/ 3", "* 2"}},
};

static void check(struct usp_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "jit: %s\n", usp_error_message(error));
    exit(1);
}

#define EMIT(at, text) ((unsigned char *)memcpy((at), (text), sizeof(text) - 1) + sizeof(text) - 1)

static unsigned char *emit_number(unsigned char *at, int32_t number)
{
    memcpy(at, &number, sizeof(number));
    return at + sizeof(number);
}

static unsigned char *emit_line(unsigned char *at, const char *line)
{
    at = emit_number(EMIT(at, "\xb9"), (int32_t)strtol(line + 1, NULL, 10)); /* mov $n, %ecx */
    if (*line == '+')
        return EMIT(at, "\x48\x01\xc8"); /* add %rcx, %rax */
    if (*line == '*')
        return EMIT(at, "\x48\x0f\xaf\xc1"); /* imul %rcx, %rax */
    return EMIT(at, "\x31\xd2\x48\xf7\xf1"); /* xor %edx, %edx; div %rcx */
}

/* The code keeps a frame pointer, which is how the profiler gets from it to its caller. */
static void compile(const struct program *program, unsigned char *page)
{
    struct usp_jit_line lines[MAX_LINES];
    size_t count = 0;
    unsigned char *at = EMIT(page, "\x55\x48\x89\xe5\x31\xc0"); /* the prologue; xor %eax, %eax */
    unsigned char *loop = at;
    for (; count < MAX_LINES && program->lines[count]; count++) {
        lines[count] = (struct usp_jit_line){.offset = at - page, .line = count + 1};
        at = emit_line(at, program->lines[count]);
    }
    at = EMIT(at, "\x48\xff\xcf\x0f\x85"); /* dec %rdi; jnz */
    at = EMIT(emit_number(at, (int32_t)(loop - at - 4)), "\x5d\xc3");

    check(usp_jit_register(&(struct usp_jit_code){
        .size = sizeof(struct usp_jit_code),
        .address = (uintptr_t)page,
        .code_size = at - page,
        .name = program->name,
        .file = program->file,
        .lines = lines,
        .line_count = count,
    }));
}

__attribute__((noinline)) static void run(const struct program *program, unsigned char *page)
{
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    compile(program, page);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    uint64_t result = ((uint64_t(*)(uint64_t))(uintptr_t)page)(program->count);
    usp_jit_retire((uintptr_t)page, PAGE);
    fprintf(stderr, "%s gives %llu\n", program->name, (unsigned long long)result);
}

static int print(void *file, const void *data, size_t size)
{
    return fwrite(data, 1, size, file) != size;
}

int main(void)
{
    unsigned char *page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 1;
    struct usp_profiler *profiler;
    check(usp_profiler_start(NULL, &profiler));
    for (size_t i = 0; i < sizeof(programs) / sizeof(*programs); i++)
        run(&programs[i], page);
    check(usp_profiler_stop(profiler));

    struct usp_export_options file = {.size = sizeof(file), .output = "jit.spool"};
    struct usp_export_options text = {
        .size = sizeof(text), .format = "folded", .write = print, .context = stdout};
    check(usp_profiler_snapshot(profiler, &file, 0));
    check(usp_profiler_snapshot(profiler, &text, 0));
    usp_profiler_free(profiler);
    return 0;
}
