#include "cli/stop_signals.h"

#include <string.h>

#include "base/clock.h"

#define PIPELINE_GRACE (3 * NS_PER_SECOND)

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

bool stop_is_due(const char *source)
{
    static uint64_t deadline;
    if (stop_is_wanted && !deadline)
        deadline = clock_now() + (strcmp(source, "-") != 0 ? 0 : PIPELINE_GRACE);
    return stop_is_wanted && clock_now() >= deadline;
}
