// Plays the scenes that its arguments name, and ends with 1 if one goes wrong. Built with
// -DPROFILES_ITSELF it writes unspool.spool. Plugins are named by FIRST_PLUGIN and SECOND_PLUGIN.
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <mutex>

#include <dlfcn.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef PROFILES_ITSELF
#include <unspool.h>
static usp_profiler *profiler;
#endif

#define FRAME extern "C" __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

static void expect(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "scenes: %s\n", what);
        _exit(1);
    }
}

static long cpu_ms()
{
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FRAME void churn(long rounds)
{
    for (long i = 0; i < rounds; i++)
        __asm__ volatile("" : "+r"(i));
}

FRAME void spin(long ms)
{
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        churn(100000);
}

FRAME int compare(const void *a, const void *b)
{
    churn(2000);
    return *static_cast<const int *>(a) - *static_cast<const int *>(b);
}

FRAME void sorting()
{
    for (long end = cpu_ms() + 100; cpu_ms() < end;) {
        int numbers[] = {5, 3, 8, 1, 9, 2, 7, 4, 6, 0, 15, 13, 18, 11, 19, 12};
        qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
    }
}

FRAME void in_handler(int)
{
    spin(50);
    NO_TAIL_CALL();
}

// Once with all signals blocked but SIGURG, and once on an alternate stack.
FRAME void signals()
{
    static char room[1 << 16];
    stack_t other = {room, 0, sizeof(room)}, former;
    sigaltstack(&other, &former);
    struct sigaction action = {};
    action.sa_handler = in_handler;
    sigfillset(&action.sa_mask);
#ifdef PROFILES_ITSELF
    sigdelset(&action.sa_mask, SIGURG);
#endif
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    sigemptyset(&action.sa_mask);
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    sigaltstack(&former, nullptr);
}

struct Guard {
    ~Guard()
    {
        churn(100);
    }
};

FRAME void thrower(int depth)
{
    Guard guard;
    if (!depth)
        throw depth;
    thrower(depth - 1);
}

static void throw_once()
{
    try {
        thrower(5);
    } catch (int) {
        return;
    }
    expect(false, "nothing was thrown");
}

FRAME void exceptions()
{
    for (long end = cpu_ms() + 100; cpu_ms() < end;)
        for (int i = 0; i < 20; i++)
            throw_once();
}

FRAME void in_fiber()
{
    spin(50);
    NO_TAIL_CALL();
}

FRAME void fibers()
{
    static char room[1 << 16];
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = {room, 0, sizeof(room)};
    fiber.uc_link = &home;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&home, &fiber);
}

FRAME void *in_thread(void *)
{
    pthread_setname_np(pthread_self(), "latecomer");
    // The self-profiler has to find it first.
    usleep(100000);
    spin(100);
    return nullptr;
}

FRAME void threads()
{
    sigset_t all, former;
    sigfillset(&all);
#ifdef PROFILES_ITSELF
    sigdelset(&all, SIGURG);
#endif
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &all, &former);
    expect(!pthread_create(&thread, nullptr, in_thread, nullptr), "no thread");
    pthread_sigmask(SIG_SETMASK, &former, nullptr);
    pthread_join(thread, nullptr);
}

// TSan cannot see the dynamic linker's own lock.
static std::unique_lock<std::mutex> hold_linker()
{
#ifdef __SANITIZE_THREAD__
    static std::mutex mutex;
    return std::unique_lock<std::mutex>(mutex);
#else
    return {};
#endif
}

static void *call_plugin(const char *variable, void (*callback)())
{
    void *plugin = (hold_linker(), dlopen(getenv(variable), RTLD_NOW));
    expect(plugin, "no plugin");
    void *entry = (hold_linker(), dlsym(plugin, "plugin_call"));
    reinterpret_cast<void (*)(void (*)())>(entry)(callback);
    auto held = hold_linker();
    dlclose(plugin);
    return entry;
}

FRAME void under_first()
{
    spin(5);
    NO_TAIL_CALL();
}

FRAME void under_second()
{
    spin(6);
    NO_TAIL_CALL();
}

FRAME void plugins()
{
    int reused = 0;
    for (int i = 0; i < 10; i++)
        reused +=
            call_plugin("FIRST_PLUGIN", under_first) == call_plugin("SECOND_PLUGIN", under_second);
    expect(reused, "the plugins never shared an address");
}

static std::atomic<int> urgent, profiling;

FRAME void own_handlers()
{
    struct sigaction action = {};
    action.sa_handler = [](int) { urgent++; };
    sigaction(SIGURG, &action, nullptr);
    signal(SIGPROF, [](int) { profiling++; });
#ifdef PROFILES_ITSELF
    // Until the profiler has put its handler in front again, ours gets its signals too.
    for (struct sigaction now = action; now.sa_handler == action.sa_handler; usleep(1000))
        sigaction(SIGURG, nullptr, &now);
    urgent = 0;
#endif
    itimerval often = {{0, 5000}, {0, 5000}}, never = {};
    setitimer(ITIMER_PROF, &often, nullptr);
    for (int i = 0; i < 20; i++) {
        errno = EDOM;
        spin(5);
        expect(*static_cast<volatile int *>(&errno) == EDOM, "errno changed");
        kill(getpid(), SIGURG);
    }
    setitimer(ITIMER_PROF, &never, nullptr);
    for (int i = 0; i < 200; i++) {
        churn(20000);
        expect(!usleep(50), "a sleep was interrupted");
    }
    expect(urgent == 20, "SIGURG came too often or too seldom");
    expect(profiling, "SIGPROF never came");
}

// As a program does that is compiled with -std=c11.
FRAME void strict_handler()
{
    __sysv_signal(SIGURG, [](int) { urgent++; });
    spin(50);
    expect(!urgent, "the handler got the sampler's signal");
    raise(SIGURG);
    expect(urgent == 1 && __sysv_signal(SIGURG, SIG_DFL) == SIG_DFL,
           "the handler did not run once");
}

FRAME void blocking()
{
    sigset_t urgent_only;
    sigemptyset(&urgent_only);
    sigaddset(&urgent_only, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent_only, nullptr);
    spin(100);
}

FRAME void closing()
{
    close_range(3, ~0U, 0);
    spin(50);
    NO_TAIL_CALL();
}

FRAME void dying()
{
    spin(50);
    raise(SIGKILL);
}

// A perf event shows as a mapping, and a timer in a list of its own.
static bool has_trigger()
{
    char command[100];
    snprintf(command, sizeof(command),
             "grep -qs -e perf_event -e signal: /proc/%d/maps /proc/%d/timers", getpid(), getpid());
    return !system(command); // NOLINT(cert-env33-c)
}

FRAME void killing_the_recorder()
{
    expect(has_trigger(), "it is not sampled");
    kill(getppid(), SIGKILL);
    for (long end = cpu_ms() + 10000; has_trigger(); spin(50))
        expect(cpu_ms() < end, "it is still sampled");
}

static void fork_and_wait(void (*work)())
{
    pid_t child = fork();
    if (!child) {
        work();
        _exit(0);
    }
    int status = -1;
    expect(child > 0 && waitpid(child, &status, 0) == child && !status, "a child failed");
}

FRAME void in_child()
{
    spin(50);
    NO_TAIL_CALL();
}

FRAME void forks()
{
    fork_and_wait(in_child);
    spin(50);
    NO_TAIL_CALL();
}

FRAME void *stress_once(void *argument)
{
    long number = reinterpret_cast<long>(argument);
#ifdef PROFILES_ITSELF
    static char code[64];
    usp_jit_code described = {sizeof(described), reinterpret_cast<uintptr_t>(code + number), 1,
                              "f"};
    expect(!usp_profiler_add_thread(profiler) && !usp_label_set("round", "any") &&
               !usp_jit_register(&described),
           "a call failed");
    if (number == 0) {
        usp_buffer pprof = {};
        usp_export_options options = {sizeof(options), "pprof", nullptr, usp_buffer_write};
        options.context = &pprof;
        expect(!usp_profiler_snapshot(profiler, &options, USP_SNAPSHOT_RESET), "no snapshot");
        usp_buffer_free(&pprof);
    }
#endif
    for (int round = 0; round < 20; round++) {
        void *volatile block = malloc(16 << round % 16);
        free(block);
        throw_once();
        call_plugin((number + round) % 2 ? "FIRST_PLUGIN" : "SECOND_PLUGIN", [] { churn(50000); });
    }
    if (number % 8 == 0)
        fork_and_wait([] { churn(300000); });
    if (number % 2)
        pthread_exit(nullptr);
    return nullptr;
}

FRAME void stress()
{
    for (int wave = 0; wave < 4; wave++) {
        pthread_t all[64];
        for (long i = 0; i < 64; i++)
            expect(!pthread_create(&all[i], nullptr, stress_once, reinterpret_cast<void *>(i)),
                   "no thread");
        for (pthread_t thread : all)
            pthread_join(thread, nullptr);
    }
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*play)();
    } scenes[] = {
        {"sorting", sorting},
        {"signals", signals},
        {"exceptions", exceptions},
        {"fibers", fibers},
        {"threads", threads},
        {"plugins", plugins},
        {"blocking", blocking},
        {"closing", closing},
        {"own_handlers", own_handlers},
        {"dying", dying},
        {"forks", forks},
        {"stress", stress},
        {"strict_handler", strict_handler},
        {"killing_the_recorder", killing_the_recorder},
    };
#ifdef PROFILES_ITSELF
    usp_profiler_options options = {sizeof(options), "unspool.spool"};
    options.notice = [](void *, const char *message) { fprintf(stderr, "%s\n", message); };
    options.history_size = 1 << 20;
    options.frequency = 5000;
    usp_error *error = usp_profiler_start(&options, &profiler);
    expect(!error, usp_error_message(error));
#endif
    long started = cpu_ms();
    for (int i = 1; i < argc; i++)
        for (const auto &scene : scenes)
            if (!strcmp(scene.name, argv[i]))
                scene.play();
    printf("%ld\n", cpu_ms() - started);
#ifdef PROFILES_ITSELF
    error = usp_profiler_stop(profiler);
    expect(!error, usp_error_message(error));
    usp_profiler_free(profiler);
#endif
}
