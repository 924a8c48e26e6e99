#include "record/sampling.h"

#include "base/clock.h"
#include "inprocess/preloading.h"
#include "record/requests.h"

static bool is_cpu_clock(const struct event_spec *spec)
{
    return spec->kind == EVENT_CLOCK && !spec->attr.exclude_user;
}

static struct usp_error *choose_event(const struct recorder_options *options,
                                      const parsed_setup *parsed, struct gateway_options *chosen)
{
    for (size_t i = 0; i < options->setup.count; i++) {
        const struct change *change = &options->setup.items[i];
        if (change->kind != CHANGE_ADD_EVENT)
            continue;
        const struct event_list *events = &parsed->items[i];
        const struct event_spec *spec = events->specs.count == 1 ? events->specs.items : NULL;
        if (chosen->event_name || !spec || (change->text && !is_cpu_clock(spec)))
            return error_new(USP_ERROR_UNSUPPORTED,
                             "it samples one event, cpu-clock or task-clock");
        chosen->event_name = change->text ? spec->name : "cpu-clock";
        chosen->rate = change->rate.frequency || change->rate.period ? change->rate : options->rate;
        if (spec->attr.sample_period)
            chosen->rate = spec->attr.freq ? (struct sample_rate){spec->attr.sample_freq}
                                           : (struct sample_rate){0, spec->attr.sample_period};
    }
    chosen->event_name = chosen->event_name ?: "cpu-clock";
    if (!chosen->rate.frequency && !chosen->rate.period)
        chosen->rate.frequency = DEFAULT_FREQUENCY;
    return NULL;
}

struct usp_error *open_gateway(struct recorder *recorder, const parsed_setup *parsed)
{
    struct recorder_options *options = &recorder->options;
    bool has_other_targets = options->capture.cpus;
    vector_each(change, &options->setup) {
        has_other_targets |= change->kind == CHANGE_ADD_TARGET;
        recorder->wants_pause |= change->kind == CHANGE_PAUSE;
    }
    if (has_other_targets || !options->command.argv)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "it records only a command that it starts, on all CPUs");
    struct gateway_options chosen = {
        .max_depth = options->capture.max_depth ?: DEFAULT_MAX_DEPTH,
        .ring_size = options->capture.ring_size,
        .no_inherit = options->capture.no_inherit,
        .environment = options->command.environment ?: environ,
        .observer = options->observer,
    };
    TRY(choose_event(options, parsed, &chosen));
    TRY(check_preloadable(options->command.argv[0]));
    TRY(collector_add_lanes(&recorder->collector, 1));
    struct capture_consumer consumer = collector_consumer(&recorder->collector);
    TRY(gateway_new(&chosen, recorder->collector.binaries, &consumer, &recorder->gateway));
    options->command.environment = gateway_environment(recorder->gateway);
    recorder->unwinder = UNWIND_IN_PROCESS;
    return sampling_commit(recorder);
}

struct usp_error *sampling_request(struct recorder *recorder, const struct change *change,
                                   struct event_list *events)
{
    if (!recorder->gateway)
        return request_change(recorder->capture, change, events, recorder->options.rate);
    switch (change->kind) {
    case CHANGE_ADD_EVENT:
    case CHANGE_REMOVE_EVENT:
    case CHANGE_SET_RATE:
    case CHANGE_ADD_TARGET:
    case CHANGE_REMOVE_TARGET:
        return error_new(USP_ERROR_UNSUPPORTED, "with --unwind in-process the event, its rate and "
                                                "the target are fixed; use another --unwind");
    case CHANGE_PAUSE:
    case CHANGE_RESUME:
        recorder->wants_pause = change->kind == CHANGE_PAUSE;
        return NULL;
    default:
        return NULL;
    }
}

struct usp_error *sampling_prepare(struct recorder *recorder)
{
    return recorder->gateway ? NULL : capture_prepare(recorder->capture);
}

struct usp_error *sampling_commit(struct recorder *recorder)
{
    if (!recorder->gateway)
        return capture_commit(recorder->capture);
    return gateway_set_paused(recorder->gateway, recorder->is_paused = recorder->wants_pause);
}

void sampling_abort(struct recorder *recorder)
{
    if (recorder->gateway)
        recorder->wants_pause = recorder->is_paused;
    else
        capture_abort(recorder->capture);
}

struct usp_error *sampling_flush(struct recorder *recorder)
{
    return recorder->gateway ? gateway_flush(recorder->gateway) : capture_flush(recorder->capture);
}

struct usp_error *sampling_stop(struct recorder *recorder)
{
    return recorder->gateway ? gateway_stop(recorder->gateway) : capture_stop(recorder->capture);
}

struct usp_error *sampling_get_status(struct recorder *recorder, struct capture_status *status)
{
    if (!recorder->gateway)
        return capture_get_status(recorder->capture, status);
    TRY_ALLOC(
        vector_push(&status->targets, (struct target_name){TARGET_COMMAND, recorder->launch.pid}));
    return gateway_get_status(recorder->gateway, status);
}

uint64_t sampling_now(const struct recorder *recorder)
{
    return recorder->gateway ? clock_now() : capture_now(recorder->capture);
}
