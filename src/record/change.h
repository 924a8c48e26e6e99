/* One thing that a recorder is asked to do, at its start or later. Strings are borrowed. */
#pragma once

#include "base/buffer.h"
#include "capture/capture.h"

enum change_kind {
    CHANGE_ADD_EVENT,    /* `text` as for -e, or OFF_CPU_EVENT_NAME, or NULL for the default */
    CHANGE_REMOVE_EVENT, /* `text` */
    CHANGE_SET_RATE,     /* `text`, `rate` */
    CHANGE_ADD_TARGET,
    CHANGE_REMOVE_TARGET,
    CHANGE_ADD_OUTPUT, /* `text` */
    CHANGE_REMOVE_OUTPUT,
    CHANGE_PAUSE,
    CHANGE_RESUME,
    CHANGE_MARK, /* `text` */
    CHANGE_ROTATE,
    CHANGE_DUMP,
    CHANGE_STOP,
};

struct change {
    enum change_kind kind;
    const char *text;
    const char *filter;      /* of an added tracepoint, or NULL */
    struct sample_rate rate; /* of an added event too; zero for the recorder's */
    struct target_name target;
};

typedef VECTOR(struct change) change_list;

/* "all", "pid", "tid" or "cgroup"; a command is a pid. */
const char *target_kind_name(enum target_kind kind);
/* Appends the change as `unspool ctl` spells it. */
void change_describe(const struct change *change, struct buffer *out);
