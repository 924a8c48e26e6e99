/* A tracepoint's format, a NUL, a filter, a NUL, and a record. */
#include "base/cursor.h"
#include "events/trace_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    const char *format = cursor_string(&input);
    const char *text = cursor_string(&input);
    CLEANUP(tracepoint_free) struct tracepoint tracepoint = {0};
    AUTO(trace_filter) *filter = NULL;
    if (error_discard(tracepoint_parse_format(&tracepoint, format)) ||
        error_discard(trace_filter_compile(&tracepoint, text, &filter)))
        return 0;
    struct trace_hit hit = {{input.data + input.position, cursor_left(&input)}};
    trace_filter_matches(filter, &hit);
    return 0;
}
