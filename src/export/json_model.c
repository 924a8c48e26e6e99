#include "export/json_model.h"

const char *event_kind_name(enum event_kind kind)
{
    static const char *const names[] = {"counter", "clock", "tracepoint", "probe", "off-cpu"};
    return names[kind];
}

const char *wait_state_name(enum wait_state wait)
{
    static const char *const names[] = {"running", "sleeping", "io", "preempted"};
    return names[wait];
}

void json_note(struct json *json, const struct recorded_note *recorded)
{
    static const char *const types[] = {"loss", "throttle", "unthrottle", "mark", "change"};
    const struct note *note = &recorded->note;
    json_text(json, "type", types[note->kind]);
    json_count(json, "time", note->time);
    json_text(json, "event", recorded->event ? recorded->event->info.name : NULL);
    json_integer(json, "cpu", note->cpu);
    if (*recorded->source->host)
        json_text(json, "host", recorded->source->host);
    if (note->kind == NOTE_LOSS) {
        json_text(json, "cause", loss_cause_name(note->cause));
        json_count(json, "count", note->count);
    }
    if (note->kind == NOTE_MARK || note->kind == NOTE_CHANGE)
        json_text(json, "text", note->text);
}

void json_stacks(struct json *json, const struct totals *totals)
{
    json_open(json, "stacks", '{');
    json_count(json, "complete", totals->by_status[STACK_COMPLETE]);
    json_count(json, "kernel_only", totals->by_status[STACK_KERNEL_ONLY]);
    json_count(json, "as_given", totals->by_status[STACK_AS_GIVEN]);
    json_open(json, "truncated", '{');
    for (unsigned i = 0; i <= STACK_STATUS_COUNT; i++)
        if (stack_is_truncated(i) && totals->by_status[i])
            json_count(json, stack_status_name(i), totals->by_status[i]);
    json_close(json, '}');
    json_close(json, '}');
}

void json_losses(struct json *json, const struct losses *losses)
{
    json_count(json, "lost", losses->samples);
    json_open(json, "losses", '{');
    for (unsigned i = 0; i <= LOSS_CAUSE_COUNT; i++)
        if (losses->by_cause[i])
            json_count(json, loss_cause_name(i), losses->by_cause[i]);
    json_close(json, '}');
    json_count(json, "throttled", losses->throttles);
}
