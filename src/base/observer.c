#include "base/observer.h"

#include <stdarg.h>
#include <stdio.h>

void observer_notice(const struct observer *observer, const char *format, ...)
{
    if (!observer || !observer->notice)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    observer->notice(observer->context, message);
}

void observer_progress(const struct observer *observer, const char *activity, uint64_t done,
                       uint64_t total)
{
    if (observer && observer->progress)
        observer->progress(observer->context, activity, done, total);
}
