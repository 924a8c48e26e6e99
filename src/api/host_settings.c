#include "api/host_settings.h"

#include <errno.h>

struct usp_error *host_settings_set_aside(struct host_settings *settings, bool writes_files)
{
    static const int raised_by_writes[] = {SIGPIPE, SIGXFSZ};
    TRY_ALLOC(settings->own_locale = newlocale(LC_ALL_MASK, "C", NULL));
    settings->host_locale = uselocale(settings->own_locale);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigemptyset(&settings->held_signals);
    for (size_t i = 0; writes_files && i < ARRAY_SIZE(raised_by_writes); i++)
        if (!sigismember(&blocked, raised_by_writes[i]))
            sigaddset(&settings->held_signals, raised_by_writes[i]);
    pthread_sigmask(SIG_BLOCK, &settings->held_signals, NULL);
    return NULL;
}

void host_settings_restore(struct host_settings *settings)
{
    if (!settings->own_locale)
        return;
    while (sigtimedwait(&settings->held_signals, NULL, &(struct timespec){0}) > 0 || errno == EINTR)
        continue;
    pthread_sigmask(SIG_UNBLOCK, &settings->held_signals, NULL);
    uselocale(settings->host_locale);
    freelocale(settings->own_locale);
}
