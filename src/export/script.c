#include "export/script.h"

#include <inttypes.h>

#include "analysis/losses.h"
#include "analysis/scan.h"
#include "base/clock.h"
#include "base/intern.h"
#include "base/text.h"
#include "export/script_sample.h"
#include "export/wall_clock.h"

struct script {
    struct script_printer printer;
    /* The names of living threads, for lines about tasks and mappings. */
    struct map comms;
    struct intern_table texts;
};

static void script_free(struct script *script)
{
    script_printer_free(&script->printer);
    map_free(&script->comms);
    intern_free(&script->texts);
}

static void put_header_line(struct buffer *out, const char *label, const char *text)
{
    if (!text)
        return;
    buffer_printf(out, "# %s : ", label);
    put_printable(out, text);
    buffer_put_u8(out, '\n');
}

static void put_header_time(struct buffer *out, const char *label, uint64_t time)
{
    buffer_printf(out, "# %s : %llu.%06llu\n", label, time / NS_PER_SECOND,
                  time % NS_PER_SECOND / NS_PER_US);
}

void script_put_header(struct buffer *out, const struct selection *selection)
{
    static const struct property labels[] = {
        {PROPERTY_HOST, "hostname"},      {PROPERTY_KERNEL, "os release"},
        {PROPERTY_WRITER, "writer"},      {PROPERTY_ARCH, "arch"},
        {PROPERTY_CPUS, "nrcpus online"}, {PROPERTY_COMMAND, "cmdline"},
    };
    const struct recording *recording = selection_recording(selection);
    struct time_range range = selection_time_range(selection);
    uint64_t wall_offset = recording_wall_offset(recording);
    time_t start = (time_t)((wall_offset + range.first) / NS_PER_SECOND);
    char date[64];
    buffer_put_text(out, "# ========\n");
    if (wall_offset && ctime_r(&start, date))
        buffer_printf(out, "# captured on    : %s", date);
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        put_header_line(out, labels[i].value, recording_property(recording, labels[i].key));
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        const struct event_info *event = &recording_event(recording, i)->info;
        buffer_put_text(out, "# event : name = ");
        put_printable(out, event->name);
        buffer_printf(out, ", { sample_period, sample_freq } = %" PRIu64 "%s\n",
                      event->frequency ? event->frequency : event->period,
                      event->frequency ? ", freq = 1" : "");
    }
    put_header_time(out, "time of first sample", range.first);
    put_header_time(out, "time of last sample", range.last);
    buffer_printf(
        out, "# sample duration : %10.3f ms\n# lost samples : %" PRIu64 "\n# ========\n#\n",
        (double)(range.last - range.first) / NS_PER_MS, selection_losses(selection).samples);
}

static struct usp_error *put_sample(void *script, const struct recorded_sample *sample)
{
    return script_put_sample(&((struct script *)script)->printer, sample);
}

static void put_start(struct script *script, const struct line_start *start)
{
    script_put_start(&script->printer, script_fields_of(&script->printer.options->fields, NULL),
                     start);
}

static const char *shown_name(const struct script_options *options, const struct note *note)
{
    switch (note->kind) {
    case NOTE_LOSS:
        return options->shows_losses ? "PERF_RECORD_LOST" : NULL;
    case NOTE_THROTTLE:
        return options->shows_throttles ? "PERF_RECORD_THROTTLE" : NULL;
    case NOTE_UNTHROTTLE:
        return options->shows_throttles ? "PERF_RECORD_UNTHROTTLE" : NULL;
    case NOTE_MARK:
        return options->shows_marks ? "PERF_RECORD_MARK" : NULL;
    case NOTE_CHANGE:
        return options->shows_marks ? "PERF_RECORD_CHANGE" : NULL;
    }
    return NULL;
}

static struct usp_error *put_note(void *context, const struct recorded_note *recorded)
{
    struct script *script = context;
    const struct note *note = &recorded->note;
    const char *name = shown_name(script->printer.options, note);
    if (!name)
        return NULL;
    struct buffer *out = &script->printer.out->buffer;
    put_start(script, &(struct line_start){recorded->source, "", -1, -1, note->cpu, note->time});
    buffer_put_text(out, name);
    if (note->kind == NOTE_LOSS)
        buffer_printf(out, " lost %" PRIu64 " (%s)", note->count, loss_cause_name(note->cause));
    bool has_text = note->kind == NOTE_MARK || note->kind == NOTE_CHANGE;
    if (has_text || recorded->event) {
        buffer_put_u8(out, ' ');
        put_printable(out, has_text ? note->text : recorded->event->info.name);
    }
    buffer_put_u8(out, '\n');
    return outlet_drain(script->printer.out);
}

static void put_task(struct buffer *out, const struct tracking *record)
{
    if (record->kind == TRACK_FORK) {
        buffer_printf(out, "PERF_RECORD_FORK(%d:%d):(%d:%d)", record->pid, record->tid,
                      record->parent_pid, record->parent_tid);
    } else if (record->kind == TRACK_EXIT) {
        buffer_printf(out, "PERF_RECORD_EXIT(%d:%d)", record->pid, record->tid);
    } else {
        buffer_printf(out, "PERF_RECORD_COMM%s: ", record->kind == TRACK_EXEC ? " exec" : "");
        put_printable(out, record->comm);
        buffer_printf(out, ":%d/%d", record->pid, record->tid);
    }
}

static void put_mapping(struct buffer *out, const struct recorded_source *source,
                        const struct tracking *record)
{
    const struct mapping *mapping = &record->mapping;
    const struct recorded_binary *binary = source_binary(source, mapping->binary);
    buffer_printf(out, "PERF_RECORD_MMAP %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64 "]: x ",
                  record->pid, record->tid, mapping->start, mapping->end - mapping->start,
                  mapping->offset);
    put_printable(out, binary ? binary->info.path : "[unknown]");
}

static uint64_t thread_key(const struct recorded_source *source, int32_t tid)
{
    return (uint64_t)source->index << 32 | (uint32_t)tid;
}

static struct usp_error *put_tracking(void *context, const struct recorded_source *source,
                                      const struct tracking *record)
{
    struct script *script = context;
    bool is_rename = record->kind == TRACK_COMM || record->kind == TRACK_EXEC;
    int32_t named_tid = record->kind == TRACK_FORK ? record->parent_tid : record->tid;
    const char *comm = map_get_pointer(&script->comms, thread_key(source, named_tid));
    if (is_rename)
        TRY_ALLOC(comm = intern_copy(&script->texts, record->comm));
    if (record->kind == TRACK_EXIT)
        map_remove(&script->comms, thread_key(source, record->tid));
    else
        TRY_ALLOC(map_put_pointer(&script->comms, thread_key(source, record->tid), (void *)comm));

    const struct script_options *options = script->printer.options;
    bool is_task = record->kind <= TRACK_EXEC;
    if (is_task ? !options->shows_tasks : record->kind != TRACK_MAP || !options->shows_mappings)
        return NULL;
    struct buffer *out = &script->printer.out->buffer;
    put_start(script, &(struct line_start){source, comm ? comm : "", record->pid, record->tid,
                                           CPU_UNKNOWN, record->time});
    if (is_task)
        put_task(out, record);
    else
        put_mapping(out, source, record);
    buffer_put_u8(out, '\n');
    return outlet_drain(script->printer.out);
}

struct usp_error *script_write(struct selection *selection, const struct script_options *options,
                               struct outlet *out)
{
    if (options->has_header || options->has_only_header)
        script_put_header(&out->buffer, selection);
    if (options->has_only_header)
        return NULL;
    CLEANUP(script_free) struct script script = {{options, out}};
    const struct recording *recording = selection_recording(selection);
    if (options->counts_from_start)
        script.printer.time_origin = recording_time_range(recording).first;
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        const struct recorded_event *event = recording_event(recording, i);
        if (event->stored_count && selection_has_event(selection, event))
            script.printer.event_width = MAX(script.printer.event_width, strlen(event->info.name));
    }
    bool shows_tracking = options->shows_tasks || options->shows_mappings;
    struct timeline_visitor visitor = {put_sample, put_note, shows_tracking ? put_tracking : NULL,
                                       &script};
    return scan_in_time_order(selection, &visitor);
}
