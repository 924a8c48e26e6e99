/* A tracepoint's format, a NUL, and a record. */
#include "base/arena.h"
#include "export/trace_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    CLEANUP(tracepoint_free) struct tracepoint tracepoint = {0};
    if (error_discard(tracepoint_parse_format(&tracepoint, cursor_string(&input))))
        return 0;
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct trace_node *format = trace_expressions_parse(&tracepoint, &arena);
    if (format)
        trace_text_print(format, (struct bytes){input.data + input.position, cursor_left(&input)},
                         &text);
    return 0;
}
