#include "record/requests.h"

bool change_adds_off_cpu(const struct change *change)
{
    return change->kind == CHANGE_ADD_EVENT && change->text &&
           !strcmp(change->text, OFF_CPU_EVENT_NAME);
}

struct usp_error *change_parse_events(const struct change *change, struct event_list *events)
{
    if (change->kind != CHANGE_ADD_EVENT || change_adds_off_cpu(change))
        return NULL;
    return change->text ? event_list_parse(events, change->text) : event_list_add_default(events);
}

struct usp_error *request_change(struct capture *capture, const struct change *change,
                                 struct event_list *events, struct sample_rate rate)
{
    switch (change->kind) {
    case CHANGE_ADD_EVENT:
        if (change->rate.frequency || change->rate.period)
            rate = change->rate;
        vector_each(spec, &events->specs)
            TRY(capture_add_event(capture, spec, rate, change->filter));
        return change_adds_off_cpu(change) ? capture_add_off_cpu(capture) : NULL;
    case CHANGE_REMOVE_EVENT:
        return capture_remove_event(capture, change->text);
    case CHANGE_SET_RATE:
        return capture_set_rate(capture, change->text, change->rate);
    case CHANGE_ADD_TARGET:
        return capture_add_target(capture, change->target);
    case CHANGE_REMOVE_TARGET:
        return capture_remove_target(capture, change->target);
    case CHANGE_PAUSE:
    case CHANGE_RESUME:
        return capture_set_paused(capture, change->kind == CHANGE_PAUSE);
    default:
        return NULL;
    }
}
