/* One JSON object a line, in time order. docs/analysis.md lists the keys. */
#include "analysis/scan.h"
#include "base/arena.h"
#include "base/text.h"
#include "export/export.h"
#include "export/json_model.h"
#include "export/trace_layouts.h"
#include "perfdata/sample.h"

struct writer {
    struct outlet *out;
    struct json json;
    struct trace_layouts layouts;
    VECTOR(struct bytes) frames; /* the objects of each location, spelled once */
    struct arena arena;
    struct buffer scratch;
};

static void writer_free(struct writer *writer)
{
    trace_layouts_free(&writer->layouts);
    vector_free(&writer->frames);
    arena_free(&writer->arena);
    buffer_free(&writer->scratch);
}

static struct usp_error *end_object(struct writer *writer)
{
    json_close(&writer->json, '}');
    json_end_line(&writer->json);
    TRY(buffer_check(&writer->scratch));
    return outlet_drain(writer->out);
}

/* A C string that lasts until the next call. */
static const char *terminated(struct writer *writer, const void *data, size_t size)
{
    writer->scratch.size = 0;
    buffer_put(&writer->scratch, data, size);
    return buffer_text(&writer->scratch);
}

static void put_location(struct json *json, const struct location *location)
{
    for (uint32_t i = location->position_count; i-- > 0;) {
        const struct position *position = &location->positions[i];
        json_open(json, NULL, '{');
        json_text(json, "function", position->function->name);
        json_text(json, "binary", location->binary->info.path);
        if (position->function->module)
            json_text(json, "module", position->function->module);
        json_address(json, "address", location->address);
        if (position->file)
            json_text(json, "file", position->file);
        if (position->line)
            json_count(json, "line", position->line);
        if (i)
            json_flag(json, "inlined", true);
        json_close(json, '}');
    }
}

static struct usp_error *put_frame(struct writer *writer, const struct location *location)
{
    if (location->index >= writer->frames.count)
        TRY_ALLOC(vector_resize(&writer->frames, (size_t)location->index + 1));
    struct bytes *text = &writer->frames.items[location->index];
    if (!text->data) {
        struct buffer *scratch = &writer->scratch;
        scratch->size = 0;
        put_location(&(struct json){scratch}, location);
        text->size = scratch->size;
        TRY_ALLOC(text->data = arena_copy(&writer->arena, scratch->data, scratch->size));
    }
    json_key(&writer->json, NULL);
    buffer_put(writer->json.out, text->data, text->size);
    return NULL;
}

static void put_labels(struct writer *writer, const char *labels)
{
    json_open(&writer->json, "labels", '{');
    char *rest = (char *)terminated(writer, labels, strlen(labels));
    for (char *value; !writer->scratch.failed && (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, "=");
        if (*key)
            json_text(&writer->json, key, value ? value : "");
    }
    json_close(&writer->json, '}');
}

static void put_fields(struct writer *writer, const struct tracepoint *tracepoint, struct bytes raw)
{
    struct json *json = &writer->json;
    json_open(json, "fields", '{');
    vector_each(field, &tracepoint->fields) {
        struct cursor contents = trace_field_contents(field, raw);
        if (contents.failed || starts_with(field->name, "common_"))
            continue;
        if (field->is_text)
            json_text(json, field->name, terminated(writer, contents.data, contents.size));
        else if (!trace_field_is_number(field))
            json_bytes(json, field->name, (struct bytes){contents.data, contents.size});
        else if (field->is_signed)
            json_integer(json, field->name, (int64_t)trace_field_number(field, contents));
        else
            json_count(json, field->name, trace_field_number(field, contents));
    }
    json_close(json, '}');
}

static void put_branches(struct json *json, const struct perf_sample *extra)
{
    json_open(json, "branches", '[');
    for (size_t i = 0; i < extra->branch_count; i++) {
        struct perf_branch branch = perf_sample_branch(extra, i);
        json_open(json, NULL, '{');
        json_address(json, "from", branch.from);
        json_address(json, "to", branch.to);
        json_flag(json, "mispredicted", branch.is_mispredicted);
        json_count(json, "cycles", branch.cycles);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static struct usp_error *put_extra(struct writer *writer, const struct recorded_sample *sample)
{
    struct json *json = &writer->json;
    struct perf_sample extra;
    if (!sample->extra.size || !perf_extra_parse(sample->layout, sample->extra, &extra))
        return NULL;
    const struct tracepoint *tracepoint;
    TRY(trace_layouts_find(&writer->layouts, sample->layout, &tracepoint));
    if (tracepoint && extra.raw.size)
        put_fields(writer, tracepoint, extra.raw);
    else if (extra.raw.size)
        json_bytes(json, "raw", extra.raw);
    if (extra.fields & PERF_SAMPLE_ADDR)
        json_address(json, "data_address", extra.address);
    if (extra.fields & PERF_SAMPLE_DATA_SRC)
        json_address(json, "data_source", extra.data_source);
    if (extra.fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT))
        json_count(json, "cost", extra.weight);
    if (extra.fields & PERF_SAMPLE_BRANCH_STACK)
        put_branches(json, &extra);
    return NULL;
}

static struct usp_error *put_sample(void *context, const struct recorded_sample *sample)
{
    struct writer *writer = context;
    struct json *json = &writer->json;
    const struct thread_info *thread = &sample->thread->info;
    json_open(json, NULL, '{');
    json_text(json, "type", "sample");
    json_text(json, "event", sample->event->info.name);
    json_count(json, "time", sample->time);
    json_integer(json, "pid", thread->pid);
    json_integer(json, "tid", thread->tid);
    json_text(json, "comm", thread->comm);
    json_text(json, "process", thread->process_name);
    json_integer(json, "cpu", sample->cpu);
    json_count(json, "period", sample->period);
    json_count(json, "weight", sample->weight);
    json_text(json, "stack", stack_status_name(sample->status));
    if (*sample->thread->source->host)
        json_text(json, "host", sample->thread->source->host);
    if (sample->wait != WAIT_NONE)
        json_text(json, "wait", wait_state_name(sample->wait));
    if (sample->is_idle)
        json_flag(json, "idle", true);
    if (thread->labels)
        put_labels(writer, thread->labels);
    TRY(put_extra(writer, sample));
    json_open(json, "frames", '[');
    for (uint32_t i = sample->depth; i-- > 0;)
        TRY(put_frame(writer, sample->stack[i]));
    json_close(json, ']');
    return end_object(writer);
}

static struct usp_error *put_note(void *context, const struct recorded_note *note)
{
    struct writer *writer = context;
    json_open(&writer->json, NULL, '{');
    json_note(&writer->json, note);
    return end_object(writer);
}

static struct usp_error *put_tracking(void *context, const struct recorded_source *source,
                                      const struct tracking *record)
{
    static const char *const types[] = {"fork", "exit", "comm", "exec", "map", "unmap"};
    struct writer *writer = context;
    struct json *json = &writer->json;
    json_open(json, NULL, '{');
    json_text(json, "type", types[record->kind]);
    json_count(json, "time", record->time);
    json_integer(json, "pid", record->pid);
    json_integer(json, "tid", record->tid);
    if (*source->host)
        json_text(json, "host", source->host);
    if (record->kind == TRACK_FORK) {
        json_integer(json, "parent_pid", record->parent_pid);
        json_integer(json, "parent_tid", record->parent_tid);
    }
    if (record->comm)
        json_text(json, "comm", record->comm);
    if (record->kind == TRACK_MAP || record->kind == TRACK_UNMAP) {
        json_address(json, "start", record->mapping.start);
        json_address(json, "end", record->mapping.end);
    }
    if (record->kind == TRACK_MAP) {
        const struct recorded_binary *binary = source_binary(source, record->mapping.binary);
        json_address(json, "offset", record->mapping.offset);
        json_text(json, "binary", binary ? binary->info.path : NULL);
    }
    return end_object(writer);
}

struct usp_error *export_jsonl(const struct export_job *job)
{
    CLEANUP(writer_free) struct writer writer = {job->out, {&job->out->buffer}};
    struct timeline_visitor visitor = {put_sample, put_note,
                                       job->shows_tracking ? put_tracking : NULL, &writer};
    return scan_in_time_order(job->selection, &visitor);
}
