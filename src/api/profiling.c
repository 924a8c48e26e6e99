#include <errno.h>
#include <string.h>

#include "api/arguments.h"
#include "api/destination.h"
#include "api/exporting.h"
#include "api/reading.h"
#include "base/thread.h"
#include "capture/capture.h"
#include "profiler/profiler.h"

#define DEFAULT_SELF_FREQUENCY 1000
#define DEFAULT_HISTORY_SIZE (64u << 20)

struct usp_profiler {
    pid_t pid;
    struct observer observer;
    struct destination destination;
    struct profiler *profiler;
    bool has_history;
    pthread_mutex_t mutex;
    bool has_open_output;
};

static void release(struct usp_profiler *profiler)
{
    profiler_free(profiler->profiler);
    destination_free(&profiler->destination);
    free(profiler);
}
DEFINE_AUTO(usp_profiler, release)

static struct usp_error *read_options(const struct usp_profiler_options *given,
                                      struct profiler_options *options)
{
    if (given->frequency > MAX_SAMPLING_FREQUENCY || given->max_depth > MAX_STACK_DEPTH)
        return error_new(USP_ERROR_USAGE, "`frequency` can be at most %d, and `max_depth` %d",
                         MAX_SAMPLING_FREQUENCY, MAX_STACK_DEPTH);
    if ((unsigned)given->clock > USP_CLOCK_TIMER)
        return error_new(USP_ERROR_USAGE, "%d is none of enum usp_clock", given->clock);
    bool has_output = given->output || given->write;
    *options = (struct profiler_options){
        .frequency = given->frequency ?: DEFAULT_SELF_FREQUENCY,
        .max_depth = given->max_depth ?: DEFAULT_MAX_DEPTH,
        .clock = given->clock,
        .history_size = given->history_size
                            ?: has_output ? 0
                                          : DEFAULT_HISTORY_SIZE,
    };
    return read_symbol_policy(given->symbols, &options->policy);
}

struct usp_error *usp_profiler_start(const struct usp_profiler_options *options,
                                     struct usp_profiler **profiler)
{
    REQUIRE(profiler);
    *profiler = NULL;
    struct usp_profiler_options own;
    struct profiler_options chosen;
    TRY(READ_SIZED(own, options));
    TRY(read_options(&own, &chosen));
    AUTO(usp_profiler) *made = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct usp_profiler){
        getpid(), observer_for(own.notice, own.context), .has_history = chosen.history_size,
        .mutex = PTHREAD_MUTEX_INITIALIZER, .has_open_output = own.output || own.write};
    chosen.observer = &made->observer;
    if (made->has_open_output) {
        TRY(destination_open(&made->destination, own.output,
                             (struct callback){own.write, own.context}, &made->observer));
        chosen.sink = &made->destination.sink;
    }
    TRY(profiler_start(&chosen, &made->profiler));
    if (made->has_open_output)
        TRY(destination_begin(&made->destination));
    *profiler = TAKE(made);
    return NULL;
}

static struct usp_error *check_own(const struct usp_profiler *profiler)
{
    if (!profiler)
        return error_new(USP_ERROR_USAGE, "the profiler is NULL");
    if (profiler->pid != getpid())
        return error_new(USP_ERROR_USAGE,
                         "this profiler is the parent's; start another after fork");
    return NULL;
}

struct usp_error *usp_profiler_add_thread(struct usp_profiler *profiler)
{
    TRY(check_own(profiler));
    return profiler_add_this_thread(profiler->profiler);
}

static bool wants_spool(const struct usp_export_options *options)
{
    if (options->format)
        return !strcmp(options->format, "spool");
    return !options->output || !export_format_for_path(options->output);
}

static struct usp_error *snapshot_as_spool(struct profiler *profiler, bool resets,
                                           const struct usp_export_options *options)
{
    if (options->filter)
        return error_new(USP_ERROR_USAGE, "a snapshot in the format spool takes no filter");
    struct observer observer = observer_for(options->notice, options->context);
    CLEANUP(destination_free) struct destination destination = {0};
    TRY(destination_open(&destination, options->output,
                         (struct callback){options->write, options->context}, &observer));
    TRY(profiler_snapshot(profiler, resets, &destination.sink));
    return destination_end(&destination);
}

struct usp_error *usp_profiler_snapshot(struct usp_profiler *profiler,
                                        const struct usp_export_options *options, unsigned flags)
{
    TRY(check_own(profiler));
    struct usp_export_options own;
    TRY(READ_SIZED(own, options));
    if (flags & ~USP_SNAPSHOT_RESET)
        return error_new(USP_ERROR_UNSUPPORTED, "%#x holds a flag that libunspool %s does not know",
                         flags, usp_version());
    if (!profiler->has_history)
        return error_new(USP_ERROR_USAGE,
                         "a profiler with an output keeps no history; set `history_size`");
    if (wants_spool(&own))
        return snapshot_as_spool(profiler->profiler, flags, &own);
    /* Before a reset can lose anything. */
    const struct export_format *format;
    TRY(choose_format(&own, &format));
    AUTO(usp_recording) *recording = NULL;
    TRY(make_recording(program_invocation_short_name, &recording));
    TRY(profiler_snapshot(profiler->profiler, flags, recording_sink(recording->recording)));
    return usp_export(recording, options);
}

struct usp_error *usp_profiler_stop(struct usp_profiler *profiler)
{
    TRY(check_own(profiler));
    HOLD(&profiler->mutex);
    AUTO(usp_error) *error = profiler_stop(profiler->profiler);
    /* A destination's own failure says more than the one that it causes. */
    if (profiler->has_open_output && (!error || profiler->destination.hub)) {
        profiler->has_open_output = false;
        TRY(destination_end(&profiler->destination));
    }
    return TAKE(error);
}

void usp_profiler_free(struct usp_profiler *profiler)
{
    /* After a fork its threads are missing, and may have been changing it. */
    if (!profiler || profiler->pid != getpid())
        return;
    error_discard(usp_profiler_stop(profiler));
    release(profiler);
}
