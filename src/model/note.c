#include "model/note.h"

static const struct {
    const char *name, *advice;
} descriptions[LOSS_CAUSE_COUNT + 1] = {
    [LOSS_RING_FULL] = {"ring-full", "raise -m or --threads, or lower -F"},
    [LOSS_PARKING_FULL] = {"parking-full", "raise --parking, or lower -F"},
    [LOSS_QUEUE_FULL] = {"queue-full", "lower -z or -F, raise --threads, or use a faster disk"},
    [LOSS_NESTED] = {"nested-programs", "record fewer probes and tracepoints at once with -e"},
    [LOSS_THROTTLED] = {"throttled", "lower -F, or raise kernel.perf_event_max_sample_rate"},
    [LOSS_TRACKING] = {"tracking", "raise -m"},
    [LOSS_GAP] = {"slow-subscriber", "read faster, or take less with --streams"},
    [LOSS_HARDWARE] = {"hardware", "the processor dropped them; lower the rate"},
    [LOSS_SIGNAL_BLOCKED] = {"signal-blocked", "leave SIGURG unblocked, or use --unwind kernel"},
    [LOSS_CAUSE_COUNT] = {"unknown", "a later version of unspool knows this cause"},
};

static unsigned known(enum loss_cause cause)
{
    return (unsigned)cause < LOSS_CAUSE_COUNT ? cause : LOSS_CAUSE_COUNT;
}

const char *loss_cause_name(enum loss_cause cause)
{
    return descriptions[known(cause)].name;
}

const char *loss_cause_advice(enum loss_cause cause)
{
    return descriptions[known(cause)].advice;
}
