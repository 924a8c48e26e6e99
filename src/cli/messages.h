/* Everything for the person at the terminal goes to standard error, through here. */
#pragma once

#include "base/observer.h"

/* Prints "unspool: MESSAGE" with control characters escaped. Any thread may call it. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Shows one line that the next replaces, if standard error is a terminal. */
void status_show(const char *format, ...) PRINTF_LIKE(1, 2);
void status_clear(void);

/* Says notices, and shows the progress of work that lasts. */
extern const struct observer terminal_observer;
