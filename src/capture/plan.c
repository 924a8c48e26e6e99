#include "capture/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/timerfd.h>

#include "base/io.h"
#include "capture/tracker.h"
#include "events/trace_filter.h"

/* The kernel lengthens a clock's period to this, and still reports the one that was asked for. */
#define SHORTEST_CLOCK_PERIOD 10000

struct usp_error *plan_new(struct capture *capture, struct plan **plan)
{
    TRY_ALLOC(*plan = calloc(1, sizeof(**plan)));
    (*plan)->capture = capture;
    if (((*plan)->latecomer_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return error_system(errno, "cannot make a timer");
    return NULL;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    vector_each(attachment, &plan->attachments)
        attachment_free(*attachment, &plan->closer);
    vector_each(target, &plan->targets)
        target_free(*target);
    closer_finish(&plan->closer);
    auto_close(&plan->latecomer_timer);
    vector_free(&plan->attachments);
    vector_free(&plan->targets);
    free(plan);
}

void live_event_free(struct live_event *event)
{
    if (!event)
        return;
    event_spec_free(&event->spec);
    if (event->filter)
        trace_filter_free(event->filter);
    free(event->filter_text);
    free(event);
}

DEFINE_AUTO(live_event, live_event_free)

void plan_settle(struct plan *plan, bool is_committed)
{
    struct capture *capture = plan->capture;
    for (unsigned id = 0; id < capture->event_count; id++) {
        struct live_event *event = capture->events[id];
        event->is_active = event->is_wanted = is_committed ? event->is_wanted : event->is_active;
        event->rate = event->wanted_rate = is_committed ? event->wanted_rate : event->rate;
    }
    /* No record names an event that was never defined, so no lane can be reading it. */
    while (capture->event_count && !capture->events[capture->event_count - 1]->is_defined)
        live_event_free(atomic_exchange(&capture->events[--capture->event_count], NULL));
    size_t kept = 0;
    vector_each(slot, &plan->targets) {
        struct target *target = *slot;
        target->is_active = target->is_wanted =
            is_committed ? target->is_wanted : target->is_active;
        if (target->is_active)
            plan->targets.items[kept++] = target;
        else
            target_free(target);
    }
    plan->targets.count = kept;
    plan->is_paused = plan->wants_pause = is_committed ? plan->wants_pause : plan->is_paused;
}

static struct live_event *wanted_event(const struct capture *capture, const char *name)
{
    for (unsigned id = 0; id < capture->event_count; id++)
        if (capture->events[id]->is_wanted && !strcmp(capture->events[id]->spec.name, name))
            return capture->events[id];
    return NULL;
}

static struct usp_error *find_event(const struct capture *capture, const char *name,
                                    struct live_event **event)
{
    if ((*event = wanted_event(capture, name)))
        return NULL;
    CLEANUP(buffer_free) struct buffer names = {0};
    for (unsigned id = 0; id < capture->event_count; id++)
        if (capture->events[id]->is_wanted)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", capture->events[id]->spec.name);
    return error_new(USP_ERROR_NOT_FOUND, "'%s' is not being recorded; the events are: %s", name,
                     names.size ? buffer_text(&names) : "none");
}

static uint64_t highest_frequency(void)
{
    return read_number(INT32_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");
}

static bool has_rate(const struct event_spec *spec)
{
    return spec->kind == EVENT_COUNTER || spec->kind == EVENT_CLOCK;
}

static bool is_too_short(const struct event_spec *spec, uint64_t period)
{
    return spec->kind == EVENT_CLOCK && period && period < SHORTEST_CLOCK_PERIOD;
}

/* As in perf, a rate within the event's name comes before the one for all events. */
static struct sample_rate first_rate(const struct capture *capture, const struct event_spec *spec,
                                     struct sample_rate rate)
{
    if (!has_rate(spec))
        return (struct sample_rate){.period = 1};
    if (spec->attr.sample_period)
        rate = spec->attr.freq ? (struct sample_rate){.frequency = spec->attr.sample_freq}
                               : (struct sample_rate){.period = spec->attr.sample_period};
    if (is_too_short(spec, rate.period)) {
        observer_notice(capture->options.observer,
                        "%s is sampled every %d ns, the shortest period that the kernel gives it",
                        spec->name, SHORTEST_CLOCK_PERIOD);
        rate.period = SHORTEST_CLOCK_PERIOD;
    }
    if (rate.period)
        return rate;
    uint64_t highest = highest_frequency();
    if (rate.frequency > highest)
        observer_notice(capture->options.observer,
                        "%s is sampled at %" PRIu64 " Hz, the most that "
                        "kernel.perf_event_max_sample_rate allows",
                        spec->name, highest);
    return (struct sample_rate){.frequency = MIN(rate.frequency ?: DEFAULT_FREQUENCY, highest)};
}

static struct usp_error *check_possible(const struct capture *capture,
                                        const struct event_spec *spec)
{
    const struct capture_needs *needs = &capture->options.needs;
    bool is_probe = spec->kind == EVENT_PROBE, is_off_cpu = spec->kind == EVENT_OFF_CPU;
    if (!capture->programs)
        return is_probe || is_off_cpu ? error_new(USP_ERROR_UNSUPPORTED,
                                                  "%s needs --unwind kernel; `unspool doctor` "
                                                  "says whether that works here",
                                                  spec->name)
                                      : NULL;
    if ((is_probe && !needs->probes) || (is_off_cpu && !needs->off_cpu) ||
        (spec->kind == EVENT_TRACEPOINT && !needs->tracepoints))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "%s can be added only to a recording that was "
                         "started for live control",
                         spec->name);
    return NULL;
}

/* An event that comes back keeps its id, so that its samples stay together. */
static struct live_event *former_event(const struct capture *capture, const struct live_event *like)
{
    for (unsigned id = 0; id < capture->event_count; id++) {
        struct live_event *event = capture->events[id];
        if (!strcmp(event->spec.name, like->spec.name) &&
            !strcmp(event->filter_text ?: "", like->filter_text ?: ""))
            return event;
    }
    return NULL;
}

struct usp_error *capture_add_event(struct capture *capture, struct event_spec *spec,
                                    struct sample_rate rate, const char *filter)
{
    AUTO(live_event) *added = calloc(1, sizeof(*added));
    if (!added) {
        event_spec_free(spec);
        return error_memory();
    }
    added->spec = *spec;
    *spec = (struct event_spec){0};
    const char *name = added->spec.name;
    TRY(check_possible(capture, &added->spec));
    if (wanted_event(capture, name))
        return error_new(USP_ERROR_USAGE, "'%s' is among the events already", name);
    if (filter && added->spec.kind != EVENT_TRACEPOINT)
        return error_new(USP_ERROR_USAGE, "a filter applies to a tracepoint, which '%s' is not",
                         name);
    if (filter) {
        struct usp_error *error =
            trace_filter_compile(&added->spec.tracepoint, filter, &added->filter);
        if (error)
            return error_wrap(error, "%s", name);
        TRY_ALLOC(added->filter_text = strdup(filter));
    }
    rate = first_rate(capture, &added->spec, rate);
    struct live_event *event = former_event(capture, added);
    if (!event) {
        if (capture->event_count == MAX_LIVE_EVENTS)
            return error_new(USP_ERROR_LIMIT, "a recording has at most %d events", MAX_LIVE_EVENTS);
        added->id = capture->event_count;
        capture->events[capture->event_count] = event = TAKE(added);
        capture->event_count++;
    } else if (!event->is_active && event->spec.kind == EVENT_PROBE) {
        /* The file may have been rebuilt since. Lanes may still be reading any other spec. */
        struct event_spec former = event->spec;
        event->spec = added->spec;
        added->spec = former;
    }
    event->is_wanted = true;
    event->wanted_rate = rate;
    return NULL;
}

struct usp_error *capture_add_off_cpu(struct capture *capture)
{
    CLEANUP(event_spec_free)
    struct event_spec spec = {
        .name = strdup(OFF_CPU_EVENT_NAME),
        .kind = EVENT_OFF_CPU,
        .attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES},
        .has_explicit_level = true,
    };
    TRY_ALLOC(spec.name && vector_resize(&spec.sites, 1));
    return capture_add_event(capture, &spec, (struct sample_rate){0}, NULL);
}

struct usp_error *capture_remove_event(struct capture *capture, const char *name)
{
    struct live_event *event;
    TRY(find_event(capture, name, &event));
    event->is_wanted = false;
    return NULL;
}

struct usp_error *capture_set_rate(struct capture *capture, const char *name,
                                   struct sample_rate rate)
{
    struct live_event *event;
    TRY(find_event(capture, name, &event));
    if (!has_rate(&event->spec))
        return error_new(USP_ERROR_USAGE, "'%s' records every hit, so it has no rate", name);
    if (!rate.frequency && !rate.period)
        return error_new(USP_ERROR_USAGE, "a rate must be more than 0; `pause` stops sampling");
    if (is_too_short(&event->spec, rate.period))
        return error_new(USP_ERROR_LIMIT, "a clock's period is at least %d ns",
                         SHORTEST_CLOCK_PERIOD);
    uint64_t highest = highest_frequency();
    if (rate.frequency > highest)
        return error_new(USP_ERROR_LIMIT,
                         "kernel.perf_event_max_sample_rate allows at most %" PRIu64 " Hz",
                         highest);
    event->wanted_rate = rate;
    return NULL;
}

static bool has_ended(struct capture *capture, struct target *target)
{
    CLEANUP(vector_free) member_list members = {0};
    if (!target->has_ended && target->is_active && !target_is_wide(target))
        target->has_ended =
            !error_discard(tracker_list(capture->tracker, target->id, &members)) && !members.count;
    return target->has_ended;
}

struct usp_error *capture_add_target(struct capture *capture, struct target_name name)
{
    struct plan *plan = capture->plan;
    uint32_t cgroup_slots = 0;
    vector_each(known, &plan->targets) {
        cgroup_slots |= (uint32_t)((*known)->name.kind == TARGET_CGROUP) << (*known)->cgroup_slot;
        if (!target_is_named(*known, name))
            continue;
        /* Its id has gone to another process. */
        if (has_ended(capture, *known)) {
            (*known)->is_wanted = false;
            continue;
        }
        /* Named twice in one list, or removed and added in one batch. */
        if ((*known)->is_wanted && (*known)->is_active)
            return error_new(USP_ERROR_USAGE, "that is a target already");
        (*known)->is_wanted = true;
        return NULL;
    }
    uint32_t free_slot = __builtin_ctz(~cgroup_slots);
    if (name.kind == TARGET_CGROUP && free_slot == MAX_CGROUPS)
        return error_new(USP_ERROR_LIMIT, "a recording has at most %d cgroups; name their parent",
                         MAX_CGROUPS);
    TRY_ALLOC(vector_reserve(&plan->targets, plan->targets.count + 1));
    TRY(target_new(name, ++plan->last_target, &plan->targets.items[plan->targets.count]));
    plan->targets.items[plan->targets.count++]->cgroup_slot = free_slot;
    return NULL;
}

struct usp_error *capture_remove_target(struct capture *capture, struct target_name name)
{
    vector_each(target, &capture->plan->targets) {
        if ((*target)->is_wanted && target_is_named(*target, name)) {
            (*target)->is_wanted = false;
            return NULL;
        }
    }
    return name.kind == TARGET_CGROUP
               ? error_new(USP_ERROR_NOT_FOUND, "cgroup %s is not a target; `status` lists them",
                           name.path)
               : error_new(USP_ERROR_NOT_FOUND, "%d is not a target; `status` lists them", name.id);
}

struct usp_error *capture_set_paused(struct capture *capture, bool is_paused)
{
    capture->plan->wants_pause = is_paused;
    return NULL;
}

struct usp_error *capture_get_status(struct capture *capture, struct capture_status *status)
{
    *status = (struct capture_status){capture->plan->is_paused};
    for (unsigned id = 0; id < capture->event_count; id++) {
        const struct live_event *event = capture->events[id];
        struct sample_rate rate = has_rate(&event->spec) ? event->rate : (struct sample_rate){0};
        if (event->is_active)
            TRY_ALLOC(
                vector_push(&status->events, (struct event_status){id, event->spec.name, rate}));
    }
    vector_each(target, &capture->plan->targets)
        if ((*target)->is_active)
            TRY_ALLOC(vector_push(&status->targets, (*target)->name));
    return NULL;
}

void capture_status_free(struct capture_status *status)
{
    vector_free(&status->events);
    vector_free(&status->targets);
}

bool capture_targets_ended(struct capture *capture)
{
    bool have_ended = capture->plan->targets.count;
    vector_each(target, &capture->plan->targets)
        have_ended &= has_ended(capture, *target);
    return have_ended;
}
