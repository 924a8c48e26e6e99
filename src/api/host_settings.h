/* Keeps the program's locale and signals from affecting what an export does on its thread. */
#pragma once

#include <locale.h>
#include <signal.h>

#include "base/error.h"

struct host_settings {
    locale_t host_locale, own_locale; /* the second is 0 until they are set aside */
    sigset_t held_signals;
};

/*
 * Until host_settings_restore, numbers are written as in C. With `writes_files`, a write fails
 * where it would raise SIGPIPE or SIGXFSZ. `settings` starts zeroed.
 */
MUST_USE struct usp_error *host_settings_set_aside(struct host_settings *settings,
                                                   bool writes_files);
void host_settings_restore(struct host_settings *settings);
