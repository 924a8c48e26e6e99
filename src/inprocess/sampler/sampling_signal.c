#include "inprocess/sampler/sampling_signal.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inprocess/sampler/sampled_thread.h"

typedef void signal_handler(int signal, siginfo_t *info, void *context);

/* The program's own action. The kernel's masks have 64 bits. */
static struct {
    _Atomic(signal_handler *) handler;
    atomic_uint_least64_t mask;
    atomic_int flags;
} program;

static bool is_function(signal_handler *handler)
{
    return (uintptr_t)handler != (uintptr_t)SIG_DFL && (uintptr_t)handler != (uintptr_t)SIG_IGN;
}

static void forward(int signal, siginfo_t *info, ucontext_t *context)
{
    /* A handler that was installed over the sampler's may pass the signal back to it. */
    const int mark = (int)((uintptr_t)&program >> 4 & INT_MAX) | 1;
    signal_handler *handler = program.handler;
    if (!is_function(handler) || info->si_errno == mark)
        return;
    if (program.flags & SA_RESETHAND)
        program.handler = NULL;
    uint64_t mask;
    memcpy(&mask, &context->uc_sigmask, sizeof(mask));
    mask |= program.mask | (program.flags & SA_NODEFER ? 0 : 1ULL << (signal - 1));
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
    info->si_errno = mark;
    /* As from the kernel, a handler of one argument gets all three. */
    handler(signal, info, context);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    int number = errno;
    bool is_ours = sample_this_thread(info, context);
    errno = number;
    if (!is_ours)
        forward(signal, info, context);
}

void sampling_signal_exchange(const struct sigaction *action, struct sigaction *old)
{
    struct sigaction before = {.sa_sigaction = program.handler, .sa_flags = program.flags};
    uint64_t mask = program.mask;
    memcpy(&before.sa_mask, &mask, sizeof(mask));
    if (action) {
        memcpy(&mask, &action->sa_mask, sizeof(mask));
        program.mask = mask;
        program.flags = action->sa_flags;
        program.handler = action->sa_sigaction;
    }
    if (old)
        *old = before;
}

bool sampling_signal_has_other_handler(void)
{
    return is_function(program.handler);
}

int sampling_signal_claim(sigaction_function *set_action)
{
    struct sigaction present,
        ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    if (set_action(SAMPLING_SIGNAL, NULL, &present))
        return errno;
    if (present.sa_sigaction == on_signal)
        return 0;
    /* Unlike sigfillset this holds off cancellation too, so the handler always runs to its end. */
    memset(&ours.sa_mask, 0xff, sizeof(uint64_t));
    sampling_signal_exchange(&present, NULL);
    return set_action(SAMPLING_SIGNAL, &ours, NULL) ? errno : 0;
}

void sampling_signal_release(sigaction_function *set_action)
{
    struct sigaction action;
    if (set_action(SAMPLING_SIGNAL, NULL, &action) || action.sa_sigaction != on_signal)
        return;
    /* Ignoring a signal discards those that are still on their way. */
    set_action(SAMPLING_SIGNAL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sampling_signal_exchange(NULL, &action);
    set_action(SAMPLING_SIGNAL, &action, NULL);
}
