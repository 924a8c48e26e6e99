/* Makes the kernel's events match the plan. The new are opened and enabled before the old stop. */
#include "capture/following.h"
#include "capture/hook_filter.h"
#include "capture/latecomers.h"
#include "capture/off_cpu.h"
#include "capture/tracker.h"

static bool wants_machine(const struct plan *plan)
{
    vector_each(target, &plan->targets)
        if ((*target)->is_wanted && target_is_wide(*target))
            return true;
    return false;
}

static bool is_obsolete(const struct plan *plan, const struct attachment *attachment)
{
    const struct live_event *event = attachment->event;
    if (attachment->target && !attachment->target->is_wanted)
        return true;
    if (!event)
        return !attachment->target && !wants_machine(plan);
    return !event->is_wanted || event->wanted_rate.frequency != attachment->rate.frequency ||
           event->wanted_rate.period != attachment->rate.period;
}

/* `*added` is NULL if there is such an attachment already. */
static struct usp_error *add_missing(struct plan *plan, struct live_event *event,
                                     struct target *target, struct attachment **added)
{
    *added = NULL;
    vector_each(known, &plan->attachments)
        if ((*known)->event == event && (*known)->target == target && !(*known)->is_obsolete)
            return NULL;
    TRY_ALLOC(vector_reserve(&plan->attachments, plan->attachments.count + 1));
    TRY_ALLOC(*added = attachment_new(plan->capture, event, target));
    plan->attachments.items[plan->attachments.count++] = *added;
    return NULL;
}

static struct usp_error *prepare_tracking(struct plan *plan, struct target *target)
{
    struct attachment *tracking;
    TRY(add_missing(plan, NULL, target_is_wide(target) ? NULL : target, &tracking));
    if (!target_is_wide(target))
        return follow_process(tracking);
    if (tracking)
        TRY(follow_machine(tracking));
    return adopt_processes(plan->capture, target);
}

static struct usp_error *cover_members(struct attachment *attachment, bool *has_grown)
{
    CLEANUP(vector_free) member_list members = {0};
    TRY(tracker_list(attachment->capture->tracker, attachment->target->id, &members));
    return attachment_cover(attachment, &members, has_grown);
}

static struct usp_error *prepare_counter(struct plan *plan, struct live_event *event,
                                         struct target *target)
{
    struct attachment *counter;
    bool has_grown;
    TRY(add_missing(plan, event, target, &counter));
    if (!counter)
        return NULL;
    if (!target_is_wide(target))
        return cover_members(counter, &has_grown);
    vector_each(rings, &plan->capture->rings)
        TRY(attachment_cover_cpu(counter, rings));
    return NULL;
}

/* A uprobe cannot be inherited. To reach children, its breakpoints go into every process. */
static struct usp_error *prepare_hook(struct plan *plan, struct live_event *event)
{
    const struct capture_options *options = &plan->capture->options;
    struct attachment *hook;
    TRY(add_missing(plan, event, NULL, &hook));
    if (!hook)
        return NULL;
    if (event->spec.source != SOURCE_UPROBE || !options->no_inherit || options->needs.changes ||
        wants_machine(plan))
        return attachment_hook(hook, -1);
    vector_each(target, &plan->targets) {
        bool is_new;
        TRY_ALLOC(map_insert(&hook->threads, (*target)->pid, &is_new));
        if (is_new)
            TRY(attachment_hook(hook, (*target)->pid));
    }
    return NULL;
}

static struct usp_error *prepare_event(struct plan *plan, struct live_event *event)
{
    if (event_is_hooked(plan->capture, event))
        return prepare_hook(plan, event);
    vector_each(target, &plan->targets)
        if ((*target)->is_wanted)
            TRY(prepare_counter(plan, event, *target));
    return NULL;
}

struct usp_error *capture_prepare(struct capture *capture)
{
    struct plan *plan = capture->plan;
    latecomers_expect(plan);
    vector_each(attachment, &plan->attachments)
        (*attachment)->is_obsolete = is_obsolete(plan, *attachment);
    vector_each(target, &plan->targets)
        if ((*target)->is_wanted && !(*target)->is_active)
            TRY(prepare_tracking(plan, *target));
    for (unsigned id = 0; id < capture->event_count; id++)
        if (capture->events[id]->is_wanted)
            TRY(prepare_event(plan, capture->events[id]));
    return NULL;
}

static struct usp_error *define_event(struct capture *capture, struct live_event *event)
{
    const struct event_spec *spec = &event->spec;
    struct perf_event_attr attr = spec->attr;
    attr.size = sizeof(attr);
    attr.freq = event->wanted_rate.frequency != 0;
    attr.sample_period = event->wanted_rate.frequency ?: event->wanted_rate.period;
    struct event_info info = {event->id,
                              spec->kind,
                              spec->name,
                              event->wanted_rate.frequency,
                              event->wanted_rate.period,
                              .perf_attr = {(const uint8_t *)&attr, sizeof(attr)}};
    if (spec->kind == EVENT_TRACEPOINT) {
        info.extra_fields = PERF_SAMPLE_RAW;
        info.trace_format = spec->tracepoint.format;
    }
    if (capture->programs)
        capture->programs->events[event->id].is_clock = spec->kind == EVENT_CLOCK;
    event->is_defined = true;
    return capture->consumer.event(capture->consumer.context, &info);
}

static bool is_off_cpu(const struct attachment *attachment)
{
    return attachment->event && attachment->event->spec.kind == EVENT_OFF_CPU;
}

/* Threads born since the attachment was opened may have inherited none of it, or only a part. */
static struct usp_error *start_counter(const struct plan *plan, struct attachment *counter)
{
    if (target_awaits_exec(counter->target))
        return NULL;
    bool has_grown = true;
    for (unsigned round = 0; has_grown; round++) {
        attachment_set_enabled(counter, !plan->wants_pause);
        if (!counter->is_new || target_is_wide(counter->target) || round == MAX_RESCANS)
            break;
        TRY(cover_members(counter, &has_grown));
    }
    return NULL;
}

static struct usp_error *start_sampling(struct plan *plan, struct attachment *attachment)
{
    if (event_is_hooked(plan->capture, attachment->event)) {
        hook_filter_open(attachment);
        return NULL;
    }
    if (is_off_cpu(attachment))
        TRY(off_cpu_arm(plan->capture, attachment->event->id));
    TRY(start_counter(plan, attachment));
    if (!is_off_cpu(attachment))
        return NULL;
    return plan->wants_pause ? off_cpu_end_waits(plan->capture, attachment->target)
                             : off_cpu_begin_waits(plan->capture, attachment->target);
}

/* Ending the waits of a wide target ends them all, so those of the other targets begin anew. */
static struct usp_error *stop_off_cpu(struct plan *plan, const struct attachment *stopped)
{
    TRY(off_cpu_end_waits(plan->capture, stopped->target));
    vector_each(other, &plan->attachments)
        if (is_off_cpu(*other) && !(*other)->is_obsolete && !plan->wants_pause)
            TRY(off_cpu_begin_waits(plan->capture, (*other)->target));
    if (!stopped->event->is_wanted)
        programs_unhook(plan->capture->programs, ON_SWITCH);
    return NULL;
}

static struct usp_error *stop_sampling(struct plan *plan, struct attachment *attachment)
{
    if (event_is_hooked(plan->capture, attachment->event))
        hook_filter_close(attachment);
    attachment_set_enabled(attachment, false);
    /* A thread that another target has too goes back to that one's older event. */
    if (plan->capture->programs && attachment->target && !attachment->target->is_wanted)
        plan->capture->programs->settings->rival_epoch++;
    return is_off_cpu(attachment) ? stop_off_cpu(plan, attachment) : NULL;
}

static struct usp_error *stop_tracking(struct plan *plan, struct attachment *tracking,
                                       bool is_still_seen)
{
    /* Parked stacks are finished first, while what is known of their processes still holds. */
    TRY(tracker_with_census(plan->capture->tracker, NULL, NULL));
    attachment_set_enabled(tracking, false);
    return tracking->target ? forget_target(plan->capture, tracking->target, is_still_seen)
                            : distrust_mappings(plan->capture);
}

static struct usp_error *end_batch(struct plan *plan, bool is_committed)
{
    struct usp_error *error = NULL;
    bool is_machine_kept = false;
    vector_each(slot, &plan->attachments) {
        struct attachment *attachment = *slot;
        attachment->is_obsolete = is_committed ? attachment->is_obsolete : attachment->is_new;
        is_machine_kept |= !attachment->event && !attachment->target && !attachment->is_obsolete;
    }
    size_t kept = 0;
    vector_each(slot, &plan->attachments) {
        struct attachment *attachment = *slot;
        attachment->is_new = false;
        if (!attachment->is_obsolete) {
            plan->attachments.items[kept++] = attachment;
            continue;
        }
        if (!attachment->event)
            error_keep_first(&error, stop_tracking(plan, attachment, is_machine_kept));
        attachment_free(attachment, &plan->closer);
    }
    plan->attachments.count = kept;
    plan->capture->tracks_machine = is_machine_kept;
    plan_settle(plan, is_committed);
    latecomers_schedule(plan);
    return error;
}

static struct usp_error *switch_over(struct plan *plan)
{
    struct capture *capture = plan->capture;
    for (unsigned id = 0; id < capture->event_count; id++)
        if (capture->events[id]->is_wanted && !capture->events[id]->is_defined)
            TRY(define_event(capture, capture->events[id]));
    if (capture->programs)
        capture->programs->settings->is_paused = plan->wants_pause;
    TRY(hook_filter_set_targets(plan));
    bool is_toggled = plan->wants_pause != plan->is_paused;
    vector_each(slot, &plan->attachments)
        if ((*slot)->event && !(*slot)->is_obsolete && ((*slot)->is_new || is_toggled))
            TRY(start_sampling(plan, *slot));
    vector_each(slot, &plan->attachments)
        if ((*slot)->event && (*slot)->is_obsolete)
            TRY(stop_sampling(plan, *slot));
    return NULL;
}

struct usp_error *capture_commit(struct capture *capture)
{
    struct usp_error *error = switch_over(capture->plan);
    error_keep_first(&error, end_batch(capture->plan, true));
    if (error)
        capture_fail(capture, error_copy(error));
    return error;
}

void capture_abort(struct capture *capture)
{
    capture_fail(capture, end_batch(capture->plan, false));
}

/* The kernel drops the events of a CPU when it goes offline, though not those of threads. */
static struct usp_error *take_back_cpu(struct capture *capture, struct cpu_rings *rings)
{
    if (capture->programs)
        TRY(cpu_rings_connect(rings, capture->programs));
    if (!wants_machine(capture->plan))
        return NULL;
    vector_each(slot, &capture->plan->attachments) {
        struct attachment *attachment = *slot;
        if (attachment->target ? !target_is_wide(attachment->target) : attachment->event != NULL)
            continue;
        TRY(attachment_cover_cpu(attachment, rings));
        attachment_set_enabled(attachment, !attachment->event || !capture->plan->is_paused);
    }
    return distrust_mappings(capture);
}

struct usp_error *capture_follow_cpus(struct capture *capture)
{
    for (int cpu; (cpu = cpu_watch_next(capture->cpu_watch)) >= 0;)
        vector_each(rings, &capture->rings)
            if (rings->cpu == (unsigned)cpu)
                TRY(take_back_cpu(capture, rings));
    return NULL;
}
