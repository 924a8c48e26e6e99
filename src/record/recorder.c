/* The start and the end of a recording. */
#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "record/keeper.h"
#include "record/properties.h"
#include "record/requests.h"
#include "record/sampling.h"

/* What the rings are sized for, since probes, tracepoints and waits have no rate of their own. */
#define ASSUMED_HITS_PER_SECOND 20000
#define CLOSING_STEP (2 * NS_PER_SECOND)

const char *const unwinder_names[] = {"auto", "kernel", "copy", "fp", "in-process", NULL};

static void parsed_setup_free(parsed_setup *parsed)
{
    vector_each(events, parsed)
        event_list_free(events);
    vector_free(parsed);
}

static struct usp_error *parse_setup(const change_list *setup, parsed_setup *parsed)
{
    TRY_ALLOC(vector_resize(parsed, setup->count));
    for (size_t i = 0; i < setup->count; i++)
        TRY(change_parse_events(&setup->items[i], &parsed->items[i]));
    return NULL;
}

static uint64_t expected_rate(const struct event_spec *spec, struct sample_rate rate)
{
    if (spec->attr.sample_period)
        rate = (struct sample_rate){spec->attr.freq ? spec->attr.sample_freq : 0,
                                    spec->attr.freq ? 0 : spec->attr.sample_period};
    if (spec->source != SOURCE_COUNTER || (rate.period && spec->kind != EVENT_CLOCK))
        return ASSUMED_HITS_PER_SECOND;
    return rate.period ? NS_PER_SECOND / rate.period
                       : MIN(rate.frequency ?: DEFAULT_FREQUENCY, INT32_MAX);
}

static struct capture_needs needs_of(const struct recorder_options *options,
                                     const parsed_setup *parsed)
{
    struct capture_needs needs = {0};
    vector_each(change, &options->setup) {
        needs.off_cpu |= change_adds_off_cpu(change);
        needs.attaches |= change->kind == CHANGE_ADD_TARGET || change->kind == CHANGE_PAUSE;
    }
    needs.samples_per_second = needs.off_cpu * ASSUMED_HITS_PER_SECOND;
    vector_each(events, parsed) {
        vector_each(spec, &events->specs) {
            needs.probes |= spec->kind == EVENT_PROBE;
            needs.tracepoints |= spec->kind == EVENT_TRACEPOINT;
            needs.samples_per_second += expected_rate(spec, options->rate);
        }
    }
    return needs;
}

static struct usp_error *open_capture(struct recorder *recorder, enum unwinder unwinder,
                                      struct capture_needs needs)
{
    static const enum capture_unwinder ways[] = {
        [UNWIND_KERNEL] = CAPTURE_KERNEL, [UNWIND_COPY] = CAPTURE_COPY, [UNWIND_FP] = CAPTURE_FP};
    if (recorder->options.is_controlled)
        needs = (struct capture_needs){
            true, true, true, true, true, MAX(needs.samples_per_second, ASSUMED_HITS_PER_SECOND)};
    struct capture_options options = recorder->options.capture;
    options.unwinder = ways[unwinder];
    options.needs = needs;
    options.observer = recorder->options.observer;
    struct capture_consumer consumer = collector_consumer(&recorder->collector);
    recorder->unwinder = unwinder;
    return capture_new(&options, recorder->collector.binaries, &consumer, &recorder->capture);
}

static struct usp_error *choose_unwinder(struct recorder *recorder, const parsed_setup *parsed)
{
    struct capture_needs needs = needs_of(&recorder->options, parsed);
    if (recorder->options.unwinder == UNWIND_IN_PROCESS) {
        struct usp_error *error = open_gateway(recorder, parsed);
        if (usp_error_code(error) != USP_ERROR_UNSUPPORTED)
            return error;
        return error_wrap(error,
                          "use --unwind kernel, copy or fp, since in-process does not apply");
    }
    if (recorder->options.unwinder != UNWIND_AUTO)
        return open_capture(recorder, recorder->options.unwinder, needs);
    AUTO(usp_error) *refusal = open_capture(recorder, UNWIND_KERNEL, needs);
    enum usp_code code = usp_error_code(refusal);
    if (code != USP_ERROR_PERMISSION && code != USP_ERROR_UNSUPPORTED)
        return TAKE(refusal);
    if (needs.probes || needs.off_cpu)
        return error_wrap(TAKE(refusal), "%s --unwind kernel",
                          needs.probes ? "probes need" : "--off-cpu needs");
    /* A recorder that takes changes is expected to take all of them. */
    AUTO(usp_error) *obstacle = NULL;
    if (recorder->options.command.argv && !recorder->options.is_controlled &&
        !(obstacle = open_gateway(recorder, parsed))) {
        observer_notice(recorder->options.observer,
                        "using --unwind in-process, which leaves out time in the kernel: %s",
                        usp_error_message(refusal));
        return NULL;
    }
    TRY(open_capture(recorder, UNWIND_FP, needs));
    if (obstacle)
        observer_notice(recorder->options.observer, "--unwind in-process does not apply: %s",
                        usp_error_message(obstacle));
    observer_notice(recorder->options.observer,
                    "using --unwind fp, which cuts stacks at code without frame pointers: %s",
                    usp_error_message(refusal));
    return NULL;
}

static struct usp_error *set_up(struct recorder *recorder, parsed_setup *parsed)
{
    const struct recorder_options *options = &recorder->options;
    bool has_target = false;
    for (size_t i = 0; i < options->setup.count; i++) {
        has_target |= options->setup.items[i].kind == CHANGE_ADD_TARGET;
        TRY(request_change(recorder->capture, &options->setup.items[i], &parsed->items[i],
                           options->rate));
    }
    if (!has_target && recorder->launch.pid)
        TRY(capture_add_target(recorder->capture,
                               (struct target_name){TARGET_COMMAND, recorder->launch.pid}));
    else if (!has_target && !options->is_controlled)
        return error_new(USP_ERROR_USAGE,
                         "nothing to record; name a command after --, or use -p, -t, "
                         "--cgroup or -a");
    TRY(capture_prepare(recorder->capture));
    return capture_commit(recorder->capture);
}

struct usp_error *recorder_start(const struct recorder_options *options, struct hub *hub,
                                 struct recorder **result)
{
    AUTO(recorder) *recorder = malloc(sizeof(*recorder));
    TRY_ALLOC(recorder);
    *recorder = (struct recorder){*options,
                                  .hub = hub,
                                  .launch = NO_LAUNCH,
                                  .keeper_stop_fd = -1,
                                  .done_fd = eventfd(0, EFD_CLOEXEC),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (recorder->done_fd < 0)
        return error_system(errno, "cannot make an eventfd");
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    CLEANUP(parsed_setup_free) parsed_setup parsed = {0};
    TRY(parse_setup(&options->setup, &parsed));
    struct collector *collector = &recorder->collector;
    recorder->options.names.expects_no_kernel_frames = options->unwinder == UNWIND_IN_PROCESS;
    TRY(collector_init(collector, hub_sink(hub), options->level, &options->binaries,
                       &recorder->options.names));
    TRY(choose_unwinder(recorder, &parsed));
    if (!recorder->gateway)
        TRY(collector_add_lanes(collector, capture_lane_count(recorder->capture)));
    TRY(describe_recording(collector->source, options, recorder->unwinder, sampling_now(recorder)));
    if (options->command.argv)
        TRY(launch_hold(&recorder->options.command, &descriptors, &recorder->launch));
    if (!recorder->gateway)
        TRY(set_up(recorder, &parsed));
    if (options->command.argv)
        TRY(launch_release(&recorder->launch));
    if (options->is_controlled || hub_has_several(hub))
        hub_never_wait(hub);
    /* Only now, so that a command that cannot be run replaces no file. */
    TRY(hub_commit(hub));
    TRY(keeper_start(recorder));
    recorder->started = clock_now();
    *result = TAKE(recorder);
    return NULL;
}

static struct usp_error *end_sampling(struct recorder *recorder)
{
    HOLD(&recorder->mutex);
    recorder->is_stopped = true;
    return sampling_stop(recorder);
}

/* In steps, so that what has been named is on the disk should the recorder be killed. */
static struct usp_error *finish_names(struct recorder *recorder, const atomic_bool *abandon)
{
    for (;;) {
        uint64_t deadline = clock_now() + CLOSING_STEP;
        TRY(symbolizer_wait(recorder->collector.symbolizer, NAMING_EVERYTHING, deadline));
        bool is_done = clock_now() < deadline;
        TRY(spool_source_flush(recorder->collector.source));
        if (is_done)
            return NULL;
        if (abandon && *abandon) {
            observer_notice(recorder->options.observer,
                            "some names are missing; `unspool symbolize` adds them");
            return NULL;
        }
    }
}

struct usp_error *recorder_stop(struct recorder *recorder, const atomic_bool *abandon)
{
    struct usp_error *error = end_sampling(recorder);
    keeper_stop(recorder);
    error_keep_first(&error, TAKE(recorder->failure));
    error_keep_first(&error, finish_names(recorder, abandon));
    return error;
}

void recorder_cancel_command(struct recorder *recorder)
{
    keeper_stop(recorder);
    launch_cancel(&recorder->launch);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    keeper_stop(recorder);
    if (!recorder->started)
        recorder_cancel_command(recorder);
    capture_free(recorder->capture);
    gateway_free(recorder->gateway);
    collector_free(&recorder->collector);
    auto_close(&recorder->done_fd);
    usp_error_free(recorder->failure);
    free(recorder);
}

pid_t recorder_command(const struct recorder *recorder)
{
    return recorder->launch.pid;
}

int recorder_done_fd(const struct recorder *recorder)
{
    return recorder->done_fd;
}

struct tally recorder_tally(const struct recorder *recorder)
{
    return collector_tally(&recorder->collector);
}
