#include "export/script_sample.h"

#include <inttypes.h>

#include "analysis/call_tree.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/json_model.h"
#include "export/trace_text.h"
#include "perfdata/sample.h"

#define COMM_WIDTH 16
#define ADDRESS_WIDTH 16

static void put_right_aligned(struct script_printer *printer, const char *text, size_t width)
{
    struct buffer *out = &printer->out->buffer;
    for (size_t length = strlen(text); length < width; length++)
        buffer_put_u8(out, ' ');
    put_printable(out, text);
}

/* Like perf, this gives one line to each sample of an event that has no call chains. */
static bool prints_stack(const struct script_printer *printer, unsigned fields,
                         const struct recorded_sample *sample)
{
    if (!(fields & FIELD_IP) || printer->options->hides_stacks)
        return false;
    return !sample || sample->status != STACK_NOT_RECORDED || sample->depth > 1 ||
           (sample_layout_of(sample->layout->perf_attr).fields & PERF_SAMPLE_CALLCHAIN);
}

void script_put_start(struct script_printer *printer, unsigned fields,
                      const struct line_start *start)
{
    struct buffer *out = &printer->out->buffer;
    if (fields & FIELD_HOST) {
        put_printable(out, *start->source->host ? start->source->host : "[unknown]");
        buffer_put_u8(out, ' ');
    }
    if (fields & FIELD_COMM) {
        char number[COMM_WIDTH];
        if (!*start->comm)
            snprintf(number, sizeof(number), ":%d", start->tid);
        bool is_aligned = !prints_stack(printer, fields, start->sample);
        put_right_aligned(printer, *start->comm ? start->comm : number,
                          is_aligned ? COMM_WIDTH : 0);
        buffer_put_u8(out, ' ');
    }
    if ((fields & FIELD_PID) && (fields & FIELD_TID))
        buffer_printf(out, "%5d/%-5d ", start->pid, start->tid);
    else if (fields & (FIELD_PID | FIELD_TID))
        buffer_printf(out, "%5d ", fields & FIELD_PID ? start->pid : start->tid);
    if ((fields & FIELD_CPU) && start->cpu != CPU_UNKNOWN)
        buffer_printf(out, "[%03d] ", start->cpu);
    if (fields & FIELD_TIME) {
        uint64_t time = start->time - MIN(start->time, printer->time_origin);
        bool is_exact = printer->options->shows_nanoseconds;
        buffer_printf(out, "%5llu.%0*llu: ", time / NS_PER_SECOND, is_exact ? 9 : 6,
                      time % NS_PER_SECOND / (is_exact ? 1 : NS_PER_US));
    }
}

static void put_trace_value(struct script_printer *printer, const struct trace_field *field,
                            struct cursor contents)
{
    struct buffer *out = &printer->out->buffer;
    if (field->is_text) {
        printer->text.size = 0;
        buffer_put(&printer->text, contents.data, contents.size);
        put_printable(out, buffer_text(&printer->text));
    } else if (trace_field_is_number(field)) {
        uint64_t number = trace_field_number(field, contents);
        bool is_address = number >> 40;
        buffer_printf(out,
                      field->is_signed ? "%" PRId64
                      : is_address     ? "%#" PRIx64
                                       : "%" PRIu64,
                      number);
    } else {
        buffer_put_text(out, "ARRAY[");
        for (size_t i = 0; i < contents.size; i++)
            buffer_printf(out, "%s%02x", i ? ", " : "", contents.data[i]);
        buffer_put_u8(out, ']');
    }
}

static struct usp_error *put_trace(struct script_printer *printer, const struct event_info *event,
                                   struct bytes raw)
{
    const struct tracepoint *tracepoint;
    TRY(trace_layouts_find(&printer->layouts, event, &tracepoint));
    if (!tracepoint)
        return NULL;
    bool is_new;
    struct map_entry *format = map_insert(&printer->print_formats, (uintptr_t)tracepoint, &is_new);
    TRY_ALLOC(format);
    if (is_new)
        format->pointer = (void *)trace_expressions_parse(tracepoint, &printer->arena);
    if (format->pointer && trace_text_print(format->pointer, raw, &printer->text)) {
        put_printable(&printer->out->buffer, buffer_text(&printer->text));
        return buffer_check(&printer->text);
    }
    const char *space = "";
    vector_each(field, &tracepoint->fields) {
        struct cursor contents = trace_field_contents(field, raw);
        if (contents.failed || starts_with(field->name, "common_"))
            continue;
        buffer_printf(&printer->out->buffer, "%s%s=", space, field->name);
        put_trace_value(printer, field, contents);
        space = " ";
    }
    return buffer_check(&printer->text);
}

static void put_memory_fields(struct buffer *out, unsigned fields, const struct perf_sample *extra)
{
    if ((fields & FIELD_ADDR) && (extra->fields & PERF_SAMPLE_ADDR))
        buffer_printf(out, "%16" PRIx64, extra->address);
    if ((fields & FIELD_DATA_SRC) && (extra->fields & PERF_SAMPLE_DATA_SRC))
        buffer_printf(out, "%16" PRIx64, extra->data_source);
    if ((fields & FIELD_WEIGHT) &&
        (extra->fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)))
        buffer_printf(out, "%16" PRIu64, extra->weight);
}

static void put_branches(struct buffer *out, const struct perf_sample *extra)
{
    for (size_t i = 0; i < extra->branch_count; i++) {
        struct perf_branch branch = perf_sample_branch(extra, i);
        buffer_printf(out, " 0x%" PRIx64 "/0x%" PRIx64 "/%c/%c/%c/%u/ ", branch.from, branch.to,
                      branch.is_mispredicted ? 'M'
                      : branch.is_predicted  ? 'P'
                                             : '-',
                      branch.in_transaction ? 'X' : '-', branch.is_abort ? 'A' : '-',
                      branch.cycles);
    }
}

static void put_address(struct buffer *out, uint64_t address)
{
    char text[ADDRESS_WIDTH];
    memset(text, ' ', sizeof(text));
    for (char *digit = text + ADDRESS_WIDTH; digit == text + ADDRESS_WIDTH || address;
         address >>= 4)
        *--digit = "0123456789abcdef"[address & 15];
    buffer_put(out, text, sizeof(text));
}

static void put_binary(struct buffer *out, const struct function *function)
{
    const struct binary_info *binary = &function->binary->info;
    if (binary->kind != BINARY_KERNEL) {
        put_printable(out, binary->path);
        return;
    }
    buffer_put_u8(out, '[');
    put_printable(out, function->module ? function->module : "kernel.kallsyms");
    buffer_put_u8(out, ']');
}

static void put_frame(struct buffer *out, unsigned fields, const struct location *location,
                      uint32_t inline_depth)
{
    const struct position *position = &location->positions[inline_depth];
    bool has_address = location->binary->info.kind != BINARY_NAMED;
    /* Readers tell the frames of an inlined call by their equal addresses. */
    put_address(out, location->address);
    if (fields & FIELD_SYM) {
        buffer_put_u8(out, ' ');
        put_printable(out, position->function->name);
    }
    /* A reader cuts the last offset off, and must not take the one in "libfoo.so+0x1230". */
    bool needs_offset =
        has_address ? location->binary->index : strstr(position->function->name, "+0x") != NULL;
    if ((fields & FIELD_SYM) && (fields & FIELD_SYMOFF) && needs_offset) {
        buffer_put_text(out, "+0x");
        put_hexadecimal(out, has_address ? location->frame.offset - location->symbol_start : 0);
    }
    if (inline_depth) {
        buffer_put_text(out, " (inlined)");
    } else if (fields & FIELD_DSO) {
        buffer_put_text(out, " (");
        put_binary(out, position->function);
        buffer_put_u8(out, ')');
    }
}

static void put_source_line(struct buffer *out, unsigned fields, const struct position *position)
{
    if (!(fields & FIELD_SRCLINE))
        return;
    buffer_put_text(out, "\n  ");
    put_printable(out, position->file ? position->file : "??");
    buffer_printf(out, ":%" PRIu32, position->line);
}

static void put_truncation(struct buffer *out, unsigned fields, enum stack_status status)
{
    if (fields & FIELD_SYM)
        buffer_printf(out, "\t%16x %s%s\n", 0, truncation_mark(status).text,
                      fields & FIELD_DSO ? " ([unknown])" : "");
}

static void put_stack(const struct script_printer *printer, unsigned fields,
                      const struct recorded_sample *sample)
{
    struct buffer *out = &printer->out->buffer;
    uint64_t limit = printer->options->max_stack;
    uint32_t left_out = limit && limit < sample->depth ? sample->depth - limit : 0;
    buffer_put_u8(out, '\n');
    for (uint32_t depth = sample->depth; depth-- > left_out;) {
        const struct location *location = sample->stack[depth];
        for (uint32_t i = location->position_count; i--;) {
            buffer_put_u8(out, '\t');
            put_frame(out, fields, location, i);
            put_source_line(out, fields, &location->positions[i]);
            buffer_put_u8(out, '\n');
        }
    }
    if (left_out || stack_is_truncated(sample->status))
        put_truncation(out, fields, left_out ? STACK_MAX_DEPTH : sample->status);
}

struct usp_error *script_put_sample(struct script_printer *printer,
                                    const struct recorded_sample *sample)
{
    unsigned fields = script_fields_of(&printer->options->fields, sample->layout);
    if (!fields)
        return NULL;
    struct buffer *out = &printer->out->buffer;
    const struct thread_info *thread = &sample->thread->info;
    script_put_start(printer, fields,
                     &(struct line_start){sample->thread->source, thread->comm, thread->pid,
                                          thread->tid, sample->cpu, sample->time, sample});
    if (fields & FIELD_PERIOD)
        buffer_printf(out, "%10" PRIu64 " ", sample->period);
    if (fields & FIELD_EVENT) {
        put_right_aligned(printer, sample->event->info.name, printer->event_width);
        buffer_put_text(out, ": ");
    }
    if ((fields & FIELD_WAIT) && sample->wait)
        buffer_printf(out, "wait=%s", wait_state_name(sample->wait));
    struct perf_sample extra;
    bool has_extra = sample->extra.size && perf_extra_parse(sample->layout, sample->extra, &extra);
    if (has_extra && (fields & FIELD_TRACE))
        TRY(put_trace(printer, sample->layout, extra.raw));
    if (has_extra)
        put_memory_fields(out, fields, &extra);
    if (prints_stack(printer, fields, sample)) {
        put_stack(printer, fields, sample);
    } else if ((fields & FIELD_IP) && sample->depth) {
        const struct location *leaf = sample->stack[sample->depth - 1];
        buffer_put_u8(out, ' ');
        put_frame(out, fields, leaf, 0);
        put_source_line(out, fields, innermost_position(leaf));
    }
    if (has_extra && (fields & FIELD_BRSTACK))
        put_branches(out, &extra);
    if (has_extra && (fields & FIELD_PHYS_ADDR) && (extra.fields & PERF_SAMPLE_PHYS_ADDR))
        buffer_printf(out, "%16" PRIx64, extra.physical_address);
    buffer_put_u8(out, '\n');
    return outlet_drain(printer->out);
}

void script_printer_free(struct script_printer *printer)
{
    trace_layouts_free(&printer->layouts);
    map_free(&printer->print_formats);
    arena_free(&printer->arena);
    buffer_free(&printer->text);
}
