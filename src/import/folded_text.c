#include "import/folded_text.h"

#include <ctype.h>

/* Where the count starts, or NULL. Some tools write fractions, which are rounded. */
static const char *find_count(const char *line, uint64_t *count)
{
    const char *start = strchr(line, 0);
    while (start > line && (isdigit((uint8_t)start[-1]) || start[-1] == '.'))
        start--;
    if (start == line || !isblank((uint8_t)start[-1]) || !isdigit((uint8_t)*start))
        return NULL;
    const char *at = start;
    for (*count = 0; isdigit((uint8_t)*at); at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *at - '0', count))
            return NULL;
    if (*at && (!at[1] || strchr(at + 1, '.')))
        return NULL;
    *count += *at && at[1] >= '5' && *count < UINT64_MAX;
    return start;
}

bool is_folded_line(const char *line)
{
    uint64_t count;
    return find_count(line, &count);
}

struct usp_error *folded_read_line(struct folded_reader *reader, char *line)
{
    struct sample sample = {.cpu = CPU_UNKNOWN, .status = STACK_AS_GIVEN};
    char *end = line + (find_count(line, &sample.period) - line) - 1;
    /* Some tools align their counts; a name itself may end in one blank. */
    if (end - line >= 2 && isblank((uint8_t)end[-1]) && isblank((uint8_t)end[-2]))
        while (end > line && isblank((uint8_t)end[-1]))
            end--;
    *end = '\0';
    if (!sample.period)
        return NULL;

    const char *first_separator = strchr(line, ';');
    reader->frames.count = 0;
    for (char *separator; (separator = memrchr(line, ';', end - line)); *(end = separator) = '\0') {
        struct source_position position = {.function = separator + 1};
        if (separator == first_separator &&
            parse_truncation_mark(position.function, &sample.status))
            continue;
        if (reader->frames.count == MAX_STACK_DEPTH) {
            sample.status = STACK_MAX_DEPTH;
        } else if (*position.function) {
            struct frame frame;
            TRY(named_output_frame(reader->output, NULL, &position, 1, &frame));
            TRY_ALLOC(vector_push(&reader->frames, frame));
        }
    }
    struct event_info event = {.kind = EVENT_COUNTER, .name = "samples", .is_aggregated = true};
    TRY(named_output_event(reader->output, &event));
    sample.event = event.id;
    sample.thread = (struct thread_info){-1, -1, line, line};
    sample.frames = reader->frames.items;
    sample.depth = reader->frames.count;
    return named_output_write(reader->output, &sample, sample.period);
}
