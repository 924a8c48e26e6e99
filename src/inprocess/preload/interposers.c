/* The few C library calls that the preloaded library stands in front of. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <threads.h>

#include "inprocess/preload/guest.h"

#define EXPORTED __attribute__((visibility("default")))

/* Another library's constructor may call in before ours has run. */
#define NEXT(name) ((__typeof__(name) *)find_next(&next.name, #name))

static struct {
    _Atomic(void *) pthread_create, thrd_create, sigaction, signal, __sysv_signal, sigprocmask,
        pthread_sigmask;
} next;

static void *find_next(_Atomic(void *) *known, const char *name)
{
    if (!*known)
        *known = dlsym(RTLD_NEXT, name);
    return *known;
}

/*
 * Programs block all signals to keep their own handlers away, and would never be sampled. One that
 * names the signal, or handles it, means it.
 */
static bool blocks_sampling_in_passing(const sigset_t *set)
{
    return set && sigismember(set, SAMPLING_SIGNAL) == 1 && sigismember(set, SIGVTALRM) == 1 &&
           !sampling_signal_has_other_handler() && guest_is_joined();
}

static const sigset_t *spare_sampling(int how, const sigset_t *set, sigset_t *copy)
{
    if (how == SIG_UNBLOCK || !blocks_sampling_in_passing(set))
        return set;
    *copy = *set;
    sigdelset(copy, SAMPLING_SIGNAL);
    return copy;
}

static void lift_inherited_block(void)
{
    sigset_t mask, copy;
    if (!NEXT(pthread_sigmask)(SIG_SETMASK, NULL, &mask) && blocks_sampling_in_passing(&mask))
        NEXT(pthread_sigmask)(SIG_SETMASK, spare_sampling(SIG_SETMASK, &mask, &copy), NULL);
}

__attribute__((constructor)) static void join_at_start(void)
{
    int number = errno;
    /* Signal handlers call these, and dlsym is not safe there. */
    (void)NEXT(signal), (void)NEXT(__sysv_signal), (void)NEXT(sigprocmask),
        (void)NEXT(pthread_sigmask);
    if (guest_join(NEXT(sigaction)))
        lift_inherited_block();
    errno = number;
}

__attribute__((destructor)) static void count_at_exit(void)
{
    guest_count_blocked();
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *oset)
{
    sigset_t copy;
    return NEXT(sigprocmask)(how, spare_sampling(how, set, &copy), oset);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *newmask, sigset_t *oldmask)
{
    sigset_t copy;
    return NEXT(pthread_sigmask)(how, spare_sampling(how, newmask, &copy), oldmask);
}

EXPORTED int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    if (sig == SAMPLING_SIGNAL && guest_is_joined()) {
        sampling_signal_exchange(act, oact);
        return 0;
    }
    /* An alternate stack may have no room for a second signal. */
    if (!act || act->sa_flags & SA_ONSTACK || !blocks_sampling_in_passing(&act->sa_mask))
        return NEXT(sigaction)(sig, act, oact);
    struct sigaction copy = *act;
    sigdelset(&copy.sa_mask, SAMPLING_SIGNAL);
    return NEXT(sigaction)(sig, &copy, oact);
}

static sighandler_t set_handler(__typeof__(signal) *next_function, int sig, sighandler_t handler,
                                unsigned flags)
{
    if (sig != SAMPLING_SIGNAL || handler == SIG_ERR || !guest_is_joined())
        return next_function(sig, handler);
    struct sigaction old;
    sampling_signal_exchange(&(struct sigaction){.sa_handler = handler, .sa_flags = (int)flags},
                             &old);
    return old.sa_handler;
}

EXPORTED sighandler_t signal(int sig, sighandler_t handler)
{
    return set_handler(NEXT(signal), sig, handler, SA_RESTART);
}

/* What signal means in a program that is compiled as strict C. */
EXPORTED sighandler_t __sysv_signal(int sig, sighandler_t handler)
{
    return set_handler(NEXT(__sysv_signal), sig, handler, SA_RESETHAND | SA_NODEFER);
}

struct thread_start {
    union {
        void *(*posix)(void *);
        int (*standard)(void *);
    };
    void *argument;
};

/* NULL if the thread is to start as it would have. */
static struct thread_start *wrap_start(struct thread_start start)
{
    struct thread_start *copy = guest_join(NEXT(sigaction)) ? malloc(sizeof(*copy)) : NULL;
    if (copy)
        *copy = start;
    return copy;
}

__attribute__((noinline)) static struct thread_start enter_thread(struct thread_start *copy)
{
    struct thread_start start = *copy;
    free(copy);
    lift_inherited_block();
    guest_add_thread();
    return start;
}

/* Both end in a tail call, and so leave no frame in the thread's stacks. */
static void *run_posix_thread(void *copy)
{
    struct thread_start start = enter_thread(copy);
    return start.posix(start.argument);
}

static int run_standard_thread(void *copy)
{
    struct thread_start start = enter_thread(copy);
    return start.standard(start.argument);
}

EXPORTED int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                            void *(*start_routine)(void *), void *arg)
{
    struct thread_start *copy = wrap_start((struct thread_start){{.posix = start_routine}, arg});
    int number =
        NEXT(pthread_create)(newthread, attr, copy ? run_posix_thread : start_routine, copy ?: arg);
    if (number)
        free(copy);
    return number;
}

EXPORTED int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
    struct thread_start *copy = wrap_start((struct thread_start){{.standard = func}, arg});
    int outcome = NEXT(thrd_create)(thr, copy ? run_standard_thread : func, copy ?: arg);
    if (outcome != thrd_success)
        free(copy);
    return outcome;
}
