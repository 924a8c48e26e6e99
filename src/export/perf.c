/* Writes samples and notes as perf's records, in time order. */
#include "analysis/scan.h"
#include "base/quantity.h"
#include "export/export.h"
#include "export/perf_bundle.h"
#include "export/perf_file.h"

/* perf holds two rounds in memory. */
#define ROUND_SIZE (1u << 20)
/* For samples that have only a name: above the kernel's largest. */
#define FIRST_MADE_UP_PID (1 << 22)

struct sample_writer {
    struct perf_export export;
    VECTOR(uint64_t) chain;
    struct buffer raw;
    uint64_t round_end, shortened;
};

static void sample_writer_free(struct sample_writer *writer)
{
    struct perf_export *export = &writer->export;
    perf_survey_free(&export->survey);
    perf_writer_free(&export->writer);
    perf_header_free(&export->original);
    vector_free(&export->timed);
    arena_free(&export->timed_storage);
    timeline_free(export->timeline);
    perf_export_free_spaces(export);
    vector_free(&writer->chain);
    buffer_free(&writer->raw);
}

static struct usp_error *advance(struct sample_writer *writer, uint64_t time)
{
    struct perf_export *export = &writer->export;
    TRY(perf_export_carry_before(export, time));
    if (perf_writer_size(&export->writer) < writer->round_end)
        return NULL;
    writer->round_end = perf_writer_size(&export->writer) + ROUND_SIZE;
    perf_writer_begin(&export->writer, RECORD_FINISHED_ROUND, 0);
    return perf_writer_end(&export->writer);
}

static struct usp_error *build_chain(struct sample_writer *writer,
                                     const struct recorded_sample *sample, int32_t pid)
{
    struct perf_export *export = &writer->export;
    uint64_t context = 0;
    writer->chain.count = 0;
    for (uint32_t i = sample->depth; i--;) {
        const struct surveyed_place *place = &export->survey.places.items[sample->stack[i]->index];
        bool is_kernel = place->binary && place->binary->is_kernel;
        uint64_t address, wanted = is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
        TRY(perf_export_find_address(export, pid, sample->time, place, &address));
        if (context != wanted)
            TRY_ALLOC(vector_push(&writer->chain, context = wanted));
        TRY_ALLOC(vector_push(&writer->chain, MIN(address, CONTEXT_FIRST - 1)));
    }
    return NULL;
}

/* With its size before it, raw data fills whole words. A tracepoint's starts with its new ID. */
static struct usp_error *fit_raw_data(struct sample_writer *writer,
                                      const struct written_event *event, struct bytes *raw)
{
    struct buffer *copy = &writer->raw;
    copy->size = 0;
    buffer_put(copy, raw->data, raw->size);
    buffer_put(copy, &(uint64_t){0}, -(sizeof(uint32_t) + raw->size) % sizeof(uint64_t));
    TRY(buffer_check(copy));
    if (event->trace_format)
        memcpy(copy->data, &(uint16_t){event->attr.config}, sizeof(uint16_t));
    *raw = buffer_bytes(copy);
    return NULL;
}

static struct usp_error *restore_fields(struct sample_writer *writer,
                                        const struct recorded_sample *sample,
                                        const struct written_event *event,
                                        struct perf_sample *fields)
{
    if (!perf_extra_parse(sample->layout, sample->extra, fields))
        return error_new(USP_ERROR_DAMAGED, "a sample of %s lacks fields that its event has",
                         event->name);
    fields->rest.size = 0;
    /* Branch counters follow the branches, and perf 6.1 does not know them. */
    if (fields->branch_stack.size)
        fields->branch_stack.size = fields->branches.data - fields->branch_stack.data +
                                    fields->branches.count * sizeof(uint64_t);
    return fields->fields & PERF_SAMPLE_RAW ? fit_raw_data(writer, event, &fields->raw) : NULL;
}

static struct usp_error *put_sample(struct sample_writer *writer, struct perf_sample *fields,
                                    uint64_t sample_type)
{
    struct perf_writer *file = &writer->export.writer;
    bool is_kernel = writer->chain.count && writer->chain.items[0] == PERF_CONTEXT_KERNEL;
    struct buffer *out = perf_writer_begin(
        file, PERF_RECORD_SAMPLE, is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    size_t start = out->size;
    fields->callchain = (struct words){(const uint8_t *)writer->chain.items, writer->chain.count};
    perf_sample_put(out, fields, sample_type);
    size_t size = RECORD_HEADER_SIZE + out->size - start;
    if (size > RECORD_MAX_SIZE) {
        size_t excess = (size - RECORD_MAX_SIZE + sizeof(uint64_t) - 1) / sizeof(uint64_t);
        fields->callchain.count -= MIN(excess, fields->callchain.count);
        writer->shortened++;
        out->size = start;
        perf_sample_put(out, fields, sample_type);
    }
    return perf_writer_end(file);
}

static struct usp_error *write_sample(void *context, const struct recorded_sample *sample)
{
    struct sample_writer *writer = context;
    struct perf_export *export = &writer->export;
    const struct surveyed_event *surveyed =
        map_get_pointer(&export->survey.events_by_layout, (uintptr_t)sample->layout);
    const struct written_event *event = &export->writer.events.items[surveyed->written];
    struct thread_info thread = sample->thread->info;
    if (thread.pid == -1 && *thread.comm)
        thread.pid = thread.tid = FIRST_MADE_UP_PID + sample->thread->index;
    TRY(advance(writer, sample->time));
    TRY(perf_export_name_thread(export, &thread, sample->time));
    TRY(build_chain(writer, sample, thread.pid));

    struct perf_sample fields;
    TRY(restore_fields(writer, sample, event, &fields));
    if (!(fields.fields & PERF_SAMPLE_IP) && writer->chain.count)
        fields.ip = writer->chain.items[1];
    fields.id = event->ids.items[0];
    fields.pid = thread.pid;
    fields.tid = thread.tid;
    fields.time = sample->time;
    fields.cpu = sample->cpu;
    fields.period = sample->period;
    return put_sample(writer, &fields, event->attr.sample_type);
}

static struct usp_error *write_tracking(void *context, const struct recorded_source *source,
                                        const struct tracking *record)
{
    struct sample_writer *writer = context;
    TRY(advance(writer, record->time));
    return perf_export_track(&writer->export, source, record);
}

static size_t event_of_note(const struct perf_export *export, const struct recorded_note *note)
{
    const struct surveyed_event *event =
        note->event ? map_get_pointer(&export->survey.first_events, note->event->index) : NULL;
    return event ? event->written : 0;
}

static struct usp_error *write_note(void *context, const struct recorded_note *recorded)
{
    struct sample_writer *writer = context;
    struct perf_export *export = &writer->export;
    const struct note *note = &recorded->note;
    size_t event = event_of_note(export, recorded);
    uint64_t id = export->writer.events.items[event].ids.items[0];
    TRY(advance(writer, note->time));
    if (note->kind == NOTE_LOSS && note->cause == LOSS_HARDWARE) {
        buffer_put_u64(perf_writer_begin(&export->writer, PERF_RECORD_LOST_SAMPLES, 0),
                       note->count);
    } else if (note->kind == NOTE_LOSS) {
        struct buffer *out = perf_writer_begin(&export->writer, PERF_RECORD_LOST, 0);
        buffer_put_u64(out, id);
        buffer_put_u64(out, note->count);
    } else if (note->kind == NOTE_THROTTLE || note->kind == NOTE_UNTHROTTLE) {
        uint32_t type = note->kind == NOTE_THROTTLE ? PERF_RECORD_THROTTLE : PERF_RECORD_UNTHROTTLE;
        uint64_t body[] = {note->time, id, id};
        buffer_put(perf_writer_begin(&export->writer, type, 0), body, sizeof(body));
    } else {
        return NULL;
    }
    struct perf_sample trailer = {.time = note->time, .pid = -1, .tid = -1, .cpu = note->cpu};
    return perf_export_end_record(export, event, trailer);
}

static void tell_what_perf_lacks(const struct sample_writer *writer,
                                 const struct observer *observer)
{
    const struct perf_survey *survey = &writer->export.survey;
    if (survey->cut_stacks)
        observer_notice(observer,
                        "a perf.data cannot mark the stacks that are cut (%s); "
                        "`unspool info` says why they are",
                        format_count(survey->cut_stacks).text);
    if (writer->shortened)
        observer_notice(observer,
                        "stacks too deep for perf's records of 64 KiB lost their outer frames (%s)",
                        format_count(writer->shortened).text);
    vector_each(binary, &survey->binaries)
        if ((*binary)->is_by_function && !survey->is_for_bundle) {
            observer_notice(observer, "frames from text have no binary that perf could name them "
                                      "from; add --bundle DIR");
            break;
        }
}

struct usp_error *export_perf(const struct export_job *job)
{
    struct selection *selection = job->selection;
    CLEANUP(sample_writer_free)
    struct sample_writer writer = {
        .export.recording = selection_recording(selection),
        .export.survey = {selection, job->bundle != NULL},
        .export.writer.output = {job->out->write, job->out->rewrite_start, job->out->context},
        .round_end = ROUND_SIZE,
    };
    struct perf_export *export = &writer.export;
    TRY_ALLOC(export->timeline = timeline_new());
    TRY(perf_survey_run(&export->survey));
    if (job->bundle)
        TRY(perf_bundle_write(&export->survey, job->bundle));
    TRY(perf_export_read_origin(export));
    TRY(perf_export_describe(export));
    TRY(perf_writer_start(&export->writer));
    TRY(perf_export_start_carried(export));
    TRY(perf_export_map_kernel(export));
    TRY(scan_in_time_order(
        selection, &(struct timeline_visitor){write_sample, write_note, write_tracking, &writer}));
    TRY(perf_export_carry_before(export, UINT64_MAX));
    TRY(perf_writer_finish(&export->writer));
    tell_what_perf_lacks(&writer, job->observer);
    return NULL;
}
