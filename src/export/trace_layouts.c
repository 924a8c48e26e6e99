#include "export/trace_layouts.h"

/* Fields are found by name, one by one. The kernel allows a probe 128 arguments. */
#define MAX_FIELDS 256

static void discard(struct tracepoint *tracepoint)
{
    if (tracepoint)
        tracepoint_free(tracepoint);
    free(tracepoint);
}

struct usp_error *trace_layouts_find(struct trace_layouts *layouts, const struct event_info *event,
                                     const struct tracepoint **tracepoint)
{
    bool is_new;
    struct map_entry *entry =
        map_insert(&layouts->by_text, (uintptr_t)event->trace_format, &is_new);
    TRY_ALLOC(entry);
    if (is_new && event->trace_format) {
        TRY_ALLOC(entry->pointer = calloc(1, sizeof(struct tracepoint)));
        AUTO(usp_error) *error = tracepoint_parse_format(entry->pointer, event->trace_format);
        if (error || ((struct tracepoint *)entry->pointer)->fields.count > MAX_FIELDS)
            discard(TAKE(entry->pointer));
        TRY_ALLOC(usp_error_code(error) != USP_ERROR_MEMORY);
    }
    *tracepoint = entry->pointer;
    return NULL;
}

void trace_layouts_free(struct trace_layouts *layouts)
{
    map_each(entry, &layouts->by_text)
        discard(entry->pointer);
    map_free(&layouts->by_text);
}
