/* Does odd things to itself, as its first argument says, and then works in a known chain. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

static char **arguments;

static FRAME void job(const char *name)
{
    work(name);
}

static FRAME void *thread_main(void *name)
{
    job(name);
    return NULL;
}

static void *exec_rest(void *unused)
{
    execv(arguments[0], arguments);
    abort();
    return unused;
}

static pthread_t start(void *(*function)(void *), char *name)
{
    pthread_t id;
    if (pthread_create(&id, NULL, function, name))
        abort();
    return id;
}

static void exec_from_memory(void)
{
    int memory = memfd_create("program", MFD_CLOEXEC), file = open(arguments[0], O_RDONLY);
    while (sendfile(memory, file, NULL, 1 << 20) > 0)
        continue;
    unlink(arguments[0]);
    fexecve(memory, arguments, environ);
    abort();
}

/* Prints where each plug-in was loaded. */
static FRAME void swap_plugins(void)
{
    for (int turn = 0; turn < 80; turn++) {
        void *plugin = dlopen(arguments[turn % 2], RTLD_NOW);
        void (*entry)(void) = (void (*)(void))dlsym(plugin, "plugin_entry");
        Dl_info found;
        dladdr((void *)entry, &found);
        printf("%p\n", found.dli_fbase);
        entry();
        dlclose(plugin);
    }
}

/* Says when it is ready, and goes on until it is killed. */
static void churn_threads(void)
{
    pthread_t ids[16];
    for (size_t turn = 0;; turn++) {
        if (turn >= 16)
            pthread_join(ids[turn % 16], NULL);
        ids[turn % 16] = start(thread_main, "churned");
        if (turn == 16) {
            puts("ready");
            fflush(stdout);
        }
    }
}

static FRAME void forks(void)
{
    for (int turn = 0; turn < 10; turn++) {
        if (!fork()) {
            job("forked");
            _exit(0);
        }
        wait(NULL);
    }
}

/* Runs two programs in turn, all under one PID, and prints it each time. */
static FRAME void reuse_pid(void)
{
    pid_t pid = 0;
    for (int turn = 0; turn < 20; turn++) {
        struct clone_args wish = {.exit_signal = SIGCHLD};
        wish.set_tid = turn ? (uintptr_t)&pid : 0;
        wish.set_tid_size = turn != 0;
        if (!(pid = syscall(SYS_clone3, &wish, sizeof(wish)))) {
            job("forked");
            execl(arguments[turn % 2], "", NULL);
            abort();
        }
        printf("%d\n", wait(NULL));
    }
}

/* The secret is never in the binary, and is all over the live part of the stack. */
static FRAME void hold_secret(int depth)
{
    volatile char secret[512];
    size_t length = strlen(arguments[0]);
    for (size_t i = 0; i < sizeof(secret); i++)
        secret[i] = (char)(arguments[0][i % length] ^ 1);
    if (depth)
        hold_secret(depth - 1);
    else
        work("secret");
}

FRAME int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    arguments = argv + 2;
    if (!strcmp(mode, "exec-in-thread")) {
        pthread_join(start(exec_rest, NULL), NULL);
    } else if (!strcmp(mode, "leave-thread")) {
        start(thread_main, "orphan");
        pthread_exit(NULL);
    } else if (!strcmp(mode, "memfd")) {
        exec_from_memory();
    } else if (!strcmp(mode, "plugins")) {
        swap_plugins();
    } else if (!strcmp(mode, "churn")) {
        churn_threads();
    } else if (!strcmp(mode, "fork")) {
        forks();
    } else if (!strcmp(mode, "reuse-pid")) {
        reuse_pid();
    } else if (!strcmp(mode, "secret")) {
        hold_secret(3);
    } else {
        /* Waits for its input to end, if asked. */
        if (!strcmp(mode, "wait") && puts("ready") >= 0 && !fflush(stdout))
            getchar();
        if (!strcmp(mode, "delete"))
            unlink(argv[0]);
        job("job");
    }
    return 0;
}
