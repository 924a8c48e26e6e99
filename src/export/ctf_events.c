#include "export/ctf_events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "export/json_model.h"
#include "export/wall_clock.h"
#include "perfdata/sample.h"

#define MARK_ID 0

/* Readers drop one leading underscore, which keeps a name from being taken for a keyword. */
static const char types[] =
    "typealias integer { size = 8; align = 8; base = 16; } := byte_t;\n"
    "typealias integer { size = 32; align = 8; } := u32_t;\n"
    "typealias integer { size = 32; align = 8; signed = true; } := s32_t;\n"
    "typealias integer { size = 64; align = 8; } := u64_t;\n"
    "typealias integer { size = 64; align = 8; signed = true; } := s64_t;\n"
    "typealias integer { size = 64; align = 8; base = 16; } := address_t;\n"
    "typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := time_t;\n"
    "\n"
    "trace {\n"
    "    major = 1; minor = 8; byte_order = le;\n"
    "    packet.header := struct { u32_t magic; };\n"
    "};\n"
    "\n"
    "stream {\n"
    "    packet.context := struct {\n"
    "        time_t timestamp_begin; time_t timestamp_end;\n"
    "        u64_t content_size; u64_t packet_size; u64_t events_discarded;\n"
    "    };\n"
    "    event.header := struct { u32_t id; time_t timestamp; };\n"
    "};\n"
    "\n"
    "event { id = 0; name = \"unspool:mark\"; fields := struct { string _text; }; };\n";

static void put_string(struct buffer *out, const char *text)
{
    put_printable(out, text);
    buffer_put_u8(out, 0);
}

static void put_literal(struct buffer *out, const char *text)
{
    CLEANUP(buffer_free) struct buffer printable = {0};
    put_printable(&printable, text ? text : "");
    buffer_put_u8(out, '"');
    for (const char *letter = buffer_text(&printable); *letter; letter++) {
        if (*letter == '"' || *letter == '\\')
            buffer_put_u8(out, '\\');
        buffer_put_u8(out, *letter);
    }
    buffer_put_u8(out, '"');
    out->failed |= printable.failed;
}

/* Some tracepoints have two fields of one name, which CTF forbids. */
static bool is_exported(const struct tracepoint *tracepoint, const struct trace_field *field)
{
    return !starts_with(field->name, "common_") &&
           tracepoint_field(tracepoint, field->name) == field;
}

static void declare_fields(struct buffer *out, const struct tracepoint *tracepoint)
{
    buffer_put_text(out, "        struct {\n");
    vector_each(field, &tracepoint->fields) {
        if (!is_exported(tracepoint, field))
            continue;
        const char *type = field->is_text ? "string"
                           : !trace_field_is_number(field)
                               ? "struct { u32_t _size; byte_t _bytes[_size]; }"
                           : field->is_signed ? "s64_t"
                                              : "u64_t";
        buffer_printf(out, "            %s _%s;\n", type, field->name);
    }
    buffer_put_text(out, "        } _fields;\n");
}

static void put_fields(struct ctf_classes *classes, struct buffer *out,
                       const struct tracepoint *tracepoint, struct bytes raw)
{
    vector_each(field, &tracepoint->fields) {
        if (!is_exported(tracepoint, field))
            continue;
        struct cursor contents = trace_field_contents(field, raw);
        if (field->is_text) {
            classes->text.size = 0;
            buffer_put(&classes->text, contents.data, contents.size);
            put_string(out, buffer_text(&classes->text));
        } else if (trace_field_is_number(field)) {
            buffer_put_u64(out, trace_field_number(field, contents));
        } else {
            buffer_put_u32(out, contents.size);
            buffer_put(out, contents.data, contents.size);
        }
    }
}

static void declare_class(struct buffer *out, uint32_t id, const struct event_info *event,
                          const struct tracepoint *tracepoint)
{
    buffer_printf(out, "\nevent {\n    id = %" PRIu32 ";\n    name = ", id);
    put_literal(out, event->name);
    buffer_put_text(out, ";\n    fields := struct {\n"
                         "        string _host; s32_t _cpu; s32_t _pid; s32_t _tid; string _comm;\n"
                         "        u64_t _period;\n");
    if (event->kind == EVENT_OFF_CPU)
        buffer_put_text(out, "        string _wait;\n");
    if (tracepoint)
        declare_fields(out, tracepoint);
    buffer_put_text(out, "        string _stack; u32_t _depth;\n"
                         "        struct { string _function; string _binary; address_t _address; } "
                         "_frames[_depth];\n    };\n};\n");
}

static void put_frames(struct buffer *out, const struct recorded_sample *sample)
{
    uint32_t count = 0;
    for (uint32_t depth = 0; depth < sample->depth; depth++)
        count += sample->stack[depth]->position_count;
    buffer_put_u32(out, count);
    for (uint32_t depth = sample->depth; depth--;) {
        const struct location *location = sample->stack[depth];
        for (uint32_t i = location->position_count; i--;) {
            put_string(out, location->positions[i].function->name);
            put_string(out, location->binary->name);
            buffer_put_u64(out,
                           location->binary->info.kind == BINARY_NAMED ? 0 : location->address);
        }
    }
}

struct usp_error *ctf_put_sample(struct ctf_classes *classes, struct buffer *out, uint64_t time,
                                 const struct recorded_sample *sample)
{
    const struct tracepoint *tracepoint;
    TRY(trace_layouts_find(&classes->layouts, sample->layout, &tracepoint));
    bool is_new;
    struct map_entry *class = map_insert(&classes->ids, (uintptr_t)sample->layout, &is_new);
    TRY_ALLOC(class);
    if (is_new) {
        class->value = classes->ids.count;
        declare_class(&classes->declarations, class->value, sample->layout, tracepoint);
    }
    buffer_put_u32(out, class->value);
    buffer_put_u64(out, time);
    put_string(out, sample->thread->source->host);
    buffer_put_u32(out, sample->cpu);
    buffer_put_u32(out, sample->thread->info.pid);
    buffer_put_u32(out, sample->thread->info.tid);
    put_string(out, sample->thread->info.comm);
    buffer_put_u64(out, sample->period);
    if (sample->layout->kind == EVENT_OFF_CPU)
        put_string(out, wait_state_name(sample->wait));
    if (tracepoint) {
        struct perf_sample extra;
        bool is_parsed = perf_extra_parse(sample->layout, sample->extra, &extra);
        put_fields(classes, out, tracepoint, is_parsed ? extra.raw : (struct bytes){0});
    }
    put_string(out, stack_status_name(sample->status));
    put_frames(out, sample);
    return buffer_check(&classes->text);
}

void ctf_put_mark(struct buffer *out, uint64_t time, const char *text)
{
    buffer_put_u32(out, MARK_ID);
    buffer_put_u64(out, time);
    put_string(out, text);
}

void ctf_put_metadata(struct ctf_classes *classes, struct buffer *out,
                      const struct recording *recording)
{
    uint64_t offset = recording_wall_offset(recording);
    buffer_printf(out,
                  "/* CTF 1.8 */\n\nclock { name = monotonic; freq = %llu; offset_s = %llu; "
                  "offset = %llu; };\n\n%s\nenv { tracer_name = \"unspool\"; hostname = ",
                  NS_PER_SECOND, offset / NS_PER_SECOND, offset % NS_PER_SECOND, types);
    put_literal(out, recording_property(recording, PROPERTY_HOST));
    buffer_put_text(out, "; kernel_release = ");
    put_literal(out, recording_property(recording, PROPERTY_KERNEL));
    buffer_put_text(out, "; };\n");
    buffer_put(out, classes->declarations.data, classes->declarations.size);
    out->failed |= classes->declarations.failed;
}

void ctf_classes_free(struct ctf_classes *classes)
{
    map_free(&classes->ids);
    buffer_free(&classes->declarations);
    buffer_free(&classes->text);
    trace_layouts_free(&classes->layouts);
}
