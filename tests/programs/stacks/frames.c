/* Runs the cases named by its arguments, each with an odd kind of frame in a known chain. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "case.h"

typedef void step(const char *name);
typedef void relay(const char *name, step *next);

/* In odd_frames.S. */
relay cfa_in_rbx, cfa_in_r12, cfa_behind_pointer, remembers_state, lacks_cfi, has_wrong_cfi,
    has_unusual_cfi;
void cfa_in_r10(void);
extern const char framed_code[], frameless_code[], code_with_stub[], code_with_leftover[],
    end_of_code[];

static const char *volatile current;
static volatile long sink;
static jmp_buf way_back;

static FRAME void inner(const char *name)
{
    work(name);
}

static FRAME void outer(const char *name)
{
    inner(name);
}

static FRAME void plain(const char *name)
{
    outer(name);
}

static FRAME void recurse(const char *name, int depth)
{
    if (depth > 1)
        recurse(name, depth - 1);
    else
        work(name);
}

static FRAME void deep(const char *name)
{
    recurse(name, 1000);
}

static FRAME void deeper(const char *name)
{
    recurse(name, 3000);
}

static FRAME void megabyte(const char *name, int depth)
{
    volatile char unused[1 << 20];
    unused[0] = 0;
    if (depth > 1)
        megabyte(name, depth - 1);
    else
        work(name);
    sink = (unsigned char)unused[0];
}

static FRAME void large(const char *name)
{
    megabyte(name, 3);
}

static FRAME void registers(const char *name)
{
    cfa_in_rbx(name, outer);
}

static FRAME void through_r12(const char *name)
{
    cfa_in_r12(name, registers);
}

static FRAME void scratch(const char *name)
{
    REPEAT(name, 100)
    {
        cfa_in_r10();
    }
}

static FRAME void indirect(const char *name)
{
    cfa_behind_pointer(name, outer);
}

static FRAME void remembered(const char *name)
{
    remembers_state(name, outer);
}

static FRAME void no_cfi(const char *name)
{
    lacks_cfi(name, outer);
}

static FRAME void wrong_cfi(const char *name)
{
    has_wrong_cfi(name, outer);
}

static FRAME void unusual_cfi(const char *name)
{
    has_unusual_cfi(name, outer);
}

static FRAME void touch(volatile char *first, volatile char *second)
{
    *first = *second = 0;
}

static FRAME void realign(int size)
{
    __attribute__((aligned(128))) char aligned[128];
    touch(aligned, alloca(size));
}

static FRAME void realigned(const char *name)
{
    REPEAT(name, 2000)
    {
        realign(round % 64 + 1);
    }
}

static FRAME void saves_all(void)
{
    __asm__ volatile("" : : : "rbx", "r12", "r13", "r14", "r15");
}

static FRAME void saves_some(void)
{
    __asm__ volatile("" : : : "rbx", "r14");
    saves_all();
}

static FRAME void prologue(const char *name)
{
    REPEAT(name, 2000)
    {
        saves_some();
    }
}

/* With LD_BIND_NOT, each of these calls goes through the resolver. */
static FRAME void plt(const char *name)
{
    REPEAT(name, 500)
    {
        sink = (long)strlen(current);
    }
}

static FRAME void vdso(const char *name)
{
    struct timespec now;
    REPEAT(name, 500)
    {
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

static FRAME void system_call(const char *name)
{
    REPEAT(name, 100)
    {
        syscall(SYS_getppid);
    }
}

static FRAME void vforks(const char *name)
{
    REPEAT(name, 1)
    {
        if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
            _exit(0);
        wait(NULL);
    }
}

static void handle(int signal, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaction(signal, &action, NULL);
}

static FRAME void second_handler(int signal)
{
    (void)signal;
    work(current);
}

static FRAME void first_handler(int signal)
{
    (void)signal;
    raise(SIGUSR2);
}

static FRAME void signals(const char *name)
{
    static char room[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof(room)}, NULL);
    handle(SIGUSR1, first_handler, 0);
    handle(SIGUSR2, second_handler, strcmp(name, "altstack") == 0 ? SA_ONSTACK : 0);
    raise(SIGUSR1);
}

static FRAME void brief_handler(int signal)
{
    sink = signal;
}

/* Most samples fall in the kernel, as it builds the signal frame or takes it down. */
static FRAME void sigreturns(const char *name)
{
    handle(SIGUSR1, brief_handler, 0);
    REPEAT(name, 20)
    {
        raise(SIGUSR1);
    }
}

static FRAME __attribute__((noreturn)) void never_returns(const char *name)
{
    work(name);
    longjmp(way_back, 1);
}

static FRAME void ends_in_call(const char *name)
{
    never_returns(name);
}

static FRAME void no_return(const char *name)
{
    if (!setjmp(way_back))
        ends_in_call(name);
}

static FRAME __attribute__((cold)) void rarely(const char *name)
{
    work(name);
}

static FRAME void cold(const char *name)
{
    saves_all();
    if (current) {
        rarely(name);
        sink = !*name;
    }
    saves_all();
}

static FRAME void *thread_main(void *name)
{
    outer(name);
    return NULL;
}

static FRAME void thread(const char *name)
{
    pthread_t id;
    pthread_create(&id, NULL, thread_main, (void *)name);
    pthread_join(id, NULL);
}

static FRAME void *brief_thread(void *argument)
{
    return argument;
}

static FRAME void clones(const char *name)
{
    pthread_t id;
    REPEAT(name, 1)
    {
        pthread_create(&id, NULL, brief_thread, NULL);
        pthread_join(id, NULL);
    }
}

static FRAME void fiber_main(void)
{
    outer(current);
}

static FRAME void fiber(const char *name)
{
    (void)name;
#ifdef __GLIBC__
    static char room[1 << 16];
    ucontext_t here, there;
    memset(room, 0, sizeof(room)); /* perf copies nothing if rsp is in an untouched page */
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = room, .ss_size = sizeof(room)};
    there.uc_link = &here;
    makecontext(&there, fiber_main, 0);
    swapcontext(&here, &there);
#endif
}

static relay *generate(const char *code)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, end_of_code - code);
    mprotect(page, 1, PROT_READ | PROT_EXEC);
    return (relay *)page;
}

static FRAME void jit(const char *name)
{
    generate(framed_code)(name, outer);
}

static FRAME void frameless_jit(const char *name)
{
    generate(frameless_code)(name, outer);
}

/* perf reports no mremap. */
static FRAME void moved_jit(const char *name)
{
    relay *first = generate(framed_code);
    void *place = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    first("unmoved", outer);
    ((relay *)mremap((void *)first, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED, place))(name, outer);
}

/* The stopped recorder's ring is full of other moves by then. */
static FRAME void moved_unheard(const char *name)
{
    const long page = getpagesize();
    relay *first = generate(framed_code);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    first("unmoved", outer);
    kill(getppid(), SIGSTOP);
    for (long i = 0; i < 40000; i++)
        mremap(pages + i % 2 * page, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED,
               pages + (i + 1) % 2 * page);
    relay *moved = mremap((void *)first, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED, pages + 2 * page);
    kill(getppid(), SIGCONT);
    usleep(200000);
    moved(name, outer);
}

static FRAME void nothing(const char *name)
{
    (void)name;
}

static FRAME void jit_prologue(const char *name)
{
    relay *generated = generate(framed_code);
    REPEAT(name, 2000)
    {
        generated(name, nothing);
    }
}

static FRAME void jit_stub(const char *name)
{
    relay *generated = generate(code_with_stub);
    REPEAT(name, 50)
    {
        generated(name, nothing);
    }
}

static FRAME void jit_leftover(const char *name)
{
    relay *generated = generate(code_with_leftover);
    REPEAT(name, 50)
    {
        generated(name, nothing);
    }
}

#define CASE(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

static const struct {
    const char *name;
    step *run;
} cases[] = {
    CASE(plain),         CASE(deep),        CASE(deeper),        CASE(large),
    CASE(registers),     CASE(through_r12), CASE(scratch),       CASE(indirect),
    CASE(no_cfi),        CASE(remembered),  CASE(wrong_cfi),     CASE(unusual_cfi),
    CASE(realigned),     CASE(prologue),    CASE(plt),           CASE(vdso),
    CASE(vforks),        CASE(system_call), CASE(signals),       {"altstack", signals},
    CASE(no_return),     CASE(sigreturns),  CASE(cold),          CASE(thread),
    CASE(clones),        CASE(fiber),       CASE(frameless_jit), CASE(jit),
    CASE(jit_prologue),  CASE(moved_jit),   CASE(jit_stub),      CASE(jit_leftover),
    CASE(moved_unheard),
};

FRAME int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof(cases) / sizeof(*cases); j++)
            if (!strcmp(argv[i], cases[j].name))
                cases[j].run(current = argv[i]);
    return 0;
}
