#include "cli/stop_signals.h"

#include <stddef.h>

volatile sig_atomic_t stop_is_wanted;

static void note_stop(int number)
{
    (void)number;
    stop_is_wanted = 1;
}

void catch_stop_signals(void)
{
    struct sigaction once = {.sa_handler = note_stop, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
}
