/* What the importers of all formats share. */
#pragma once

#include "base/clock.h"
#include "import/import.h"
#include "perfdata/faults.h"
#include "spool/writer.h"

#define TICK_INTERVAL (100 * NS_PER_MS)
/* Samples wait this long for a fuller chunk. With the waits before it, that is under a second. */
#define FLUSH_INTERVAL (300 * NS_PER_MS)

struct import_job {
    const char *name;
    const struct import_options *options;
    struct spool_source *source;
    struct import_summary summary;
    struct faults faults;
    /* Called between records about every TICK_INTERVAL, also while the input is silent. */
    struct usp_error *(*tick)(void *context, bool is_silent);
    void *tick_context;
};

static inline bool job_is_stopped(const struct import_job *job)
{
    return job->options->stop && *job->options->stop;
}

/* Command lines and the names of user code are private under --symbols kernel and none. */
static inline bool job_keeps_private_text(const struct import_job *job)
{
    return job->options->symbols.policy == SYMBOLS_ALL;
}

static inline void summary_count(struct import_summary *summary, enum stack_status status,
                                 uint64_t samples)
{
    summary->samples += samples;
    summary->stacks[status] += samples;
}
