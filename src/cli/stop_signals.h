/* Ctrl-C and SIGTERM, for commands that follow a live source. */
#pragma once

#include <signal.h>
#include <stdbool.h>

extern volatile sig_atomic_t stop_is_wanted;

/* Each sets stop_is_wanted, and kills the second time, in case an output has stalled. */
void catch_stop_signals(void);
/* Whether to stop reading. A pipeline's recorder got the Ctrl-C too, and has a moment to finish. */
bool stop_is_due(const char *source);
