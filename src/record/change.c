#include "record/change.h"

#include <inttypes.h>

const char *target_kind_name(enum target_kind kind)
{
    static const char *const names[] = {[TARGET_PID] = "pid",
                                        [TARGET_TID] = "tid",
                                        [TARGET_COMMAND] = "pid",
                                        [TARGET_CGROUP] = "cgroup",
                                        [TARGET_ALL] = "all"};
    return names[kind];
}

static void describe_target(const char *verb, const struct target_name *target, struct buffer *out)
{
    buffer_printf(out, "%s-%s", verb, target_kind_name(target->kind));
    if (target->kind == TARGET_CGROUP)
        buffer_printf(out, " %s", target->path);
    else if (target->kind != TARGET_ALL)
        buffer_printf(out, " %d", target->id);
}

void change_describe(const struct change *change, struct buffer *out)
{
    static const char *const verbs[] = {
        [CHANGE_ADD_EVENT] = "add-event",
        [CHANGE_REMOVE_EVENT] = "remove-event",
        [CHANGE_ADD_OUTPUT] = "add-output",
        [CHANGE_REMOVE_OUTPUT] = "remove-output",
        [CHANGE_PAUSE] = "pause",
        [CHANGE_RESUME] = "resume",
        [CHANGE_MARK] = "mark",
        [CHANGE_ROTATE] = "rotate",
        [CHANGE_DUMP] = "dump",
        [CHANGE_STOP] = "stop",
    };
    if (change->kind == CHANGE_ADD_TARGET || change->kind == CHANGE_REMOVE_TARGET)
        describe_target(change->kind == CHANGE_ADD_TARGET ? "add" : "remove", &change->target, out);
    else if (change->kind == CHANGE_SET_RATE)
        buffer_printf(out, "set-%s %s %" PRIu64, change->rate.period ? "period" : "rate",
                      change->text, change->rate.period ?: change->rate.frequency);
    else
        buffer_printf(out, "%s%s%s", verbs[change->kind], change->text ? " " : "",
                      change->text ?: "");
    if (change->filter)
        buffer_printf(out, " filter %s", change->filter);
}
