#include "export/script_fields.h"

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/text.h"

#define DEFAULT_FIELDS                                                                             \
    (FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT | FIELD_TRACE | FIELD_IP |      \
     FIELD_SYM | FIELD_SYMOFF | FIELD_DSO)

/* By bit. */
static const char *const field_names[] = {
    "comm",     "pid",    "tid",       "cpu",     "time", "period",  "event",
    "trace",    "ip",     "sym",       "symoff",  "dso",  "srcline", "addr",
    "data_src", "weight", "phys_addr", "brstack", "host", "wait",
};

static struct usp_error *find_field(const char *name, unsigned *field)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(field_names); i++) {
        *field = 1U << i;
        if (!strcmp(name, field_names[i]))
            return NULL;
        buffer_printf(&names, "%s%s", i ? ", " : "", field_names[i]);
    }
    return error_new(USP_ERROR_USAGE, "there is no field '%s'; there are %s", name,
                     buffer_text(&names));
}

static struct usp_error *apply(unsigned *added, unsigned *removed, const char *list)
{
    AUTO_FREE char *copy = strdup(list);
    TRY_ALLOC(copy);
    bool is_replaced = false;
    char *rest = copy;
    for (const char *word; (word = strtok_r(rest, ", ", &rest));) {
        bool has_sign = *word == '+' || *word == '-';
        unsigned field;
        TRY(find_field(word + has_sign, &field));
        if (!has_sign && !is_replaced) {
            *added = 0;
            *removed = ~0U;
            is_replaced = true;
        }
        *added = *word == '-' ? *added & ~field : *added | field;
        *removed |= field;
    }
    if (!*list) {
        *added = 0;
        *removed = ~0U;
    }
    return NULL;
}

struct usp_error *script_fields_parse(struct script_fields *fields, const char *text)
{
    static const char *const prefixes[TYPE_COUNT] = {"hw:", "sw:", "trace:"};
    for (size_t type = 0; type < TYPE_COUNT; type++)
        if (starts_with(text, prefixes[type]))
            return apply(&fields->added[type], &fields->removed[type], strchr(text, ':') + 1);
    if (!*text)
        return error_new(USP_ERROR_USAGE, "name some fields, as in comm,tid,time,ip,sym");
    for (size_t type = 0; type < TYPE_COUNT; type++)
        TRY(apply(&fields->added[type], &fields->removed[type], text));
    return NULL;
}

static enum script_event_type type_of(const struct event_info *event)
{
    if (event->kind == EVENT_TRACEPOINT || event->kind == EVENT_PROBE)
        return TYPE_TRACE;
    struct cursor attr = cursor_over(event->perf_attr.data, event->perf_attr.size);
    return event->kind != EVENT_COUNTER || cursor_u32(&attr) == PERF_TYPE_SOFTWARE ? TYPE_SOFTWARE
                                                                                   : TYPE_HARDWARE;
}

unsigned script_fields_of(const struct script_fields *fields, const struct event_info *event)
{
    enum script_event_type type = event ? type_of(event) : TYPE_SOFTWARE;
    /* As in perf, but a probe that samples every Nth hit must not pass for one that has all. */
    bool counts_hits = type == TYPE_TRACE && !event->frequency && event->period <= 1;
    unsigned defaults = DEFAULT_FIELDS | (counts_hits ? 0 : FIELD_PERIOD);
    return (defaults & ~fields->removed[type]) | fields->added[type];
}
