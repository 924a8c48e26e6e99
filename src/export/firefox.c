/* The Firefox Profiler's processed format, which it upgrades from any earlier version. */
#include <inttypes.h>

#include "analysis/scan.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "export/export.h"
#include "export/firefox_tables.h"
#include "export/json.h"
#include "export/wall_clock.h"
#include "model/properties.h"

#define PROCESSED_VERSION 47
#define GECKO_VERSION 27
/* A wait is drawn as samples, but no more of them than this over the whole recording. */
#define MAX_PIECES 2000
#define BREAKPAD_ID_SIZE 16

struct point {
    uint64_t time, weight;
    uint32_t node;
};

/* One thread under one event, or under all that measure time. */
struct track {
    const struct recorded_thread *thread; /* under its last name */
    const struct recorded_event *event;   /* or NULL for all */
    uint64_t last_time;
    VECTOR(struct point) points;
};

struct profile {
    struct selection *selection;
    struct outlet *out;
    bool is_wall;
    uint64_t start, piece_length;
    struct call_tree tree;
    struct intern_table track_keys;
    VECTOR(struct track) tracks;
    struct firefox_libraries libraries;
    bool has_several_events;
};

static void profile_free(struct profile *profile)
{
    call_tree_free(&profile->tree);
    intern_free(&profile->track_keys);
    vector_each(track, &profile->tracks)
        vector_free(&track->points);
    vector_free(&profile->tracks);
    vector_free(&profile->libraries.list);
    map_free(&profile->libraries.places);
}

static struct usp_error *find_track(struct profile *profile, const struct recorded_sample *sample,
                                    struct track **track)
{
    const struct recorded_thread *thread = sample->thread;
    const struct recorded_event *event = profile->is_wall ? NULL : sample->event;
    uint32_t key[] = {thread->source->index, thread->info.pid, thread->info.tid,
                      event ? event->index : 0};
    uint32_t index = intern(&profile->track_keys, key, sizeof(key));
    TRY_ALLOC(index != INTERN_NONE);
    if (index == profile->tracks.count)
        TRY_ALLOC(vector_push(&profile->tracks, (struct track){thread, event}));
    profile->has_several_events |= event != profile->tracks.items[0].event;
    *track = &profile->tracks.items[index];
    if (sample->time > (*track)->last_time) {
        (*track)->last_time = sample->time;
        (*track)->thread = thread;
    }
    return NULL;
}

static struct usp_error *add_sample(void *context, const struct recorded_sample *sample)
{
    struct profile *profile = context;
    struct track *track;
    struct point point = {.time = sample->time};
    TRY(find_track(profile, sample, &track));
    TRY(call_tree_add(&profile->tree, sample, &point.node));
    uint64_t left = sample->weight;
    uint64_t piece = profile->is_wall && sample->wait ? profile->piece_length : left;
    piece = MAX(piece, left / MAX_PIECES);
    do {
        point.weight = MIN(left, piece);
        TRY_ALLOC(vector_push(&track->points, point));
        point.time += point.weight;
        left -= point.weight;
    } while (left);
    return NULL;
}

static void put_milliseconds(struct buffer *out, const char *before, uint64_t ns)
{
    buffer_printf(out, "%s%" PRIu64 ".%06u", before, (uint64_t)(ns / NS_PER_MS),
                  (unsigned)(ns % NS_PER_MS));
}

static void put_time(const struct profile *profile, const char *before, uint64_t time)
{
    put_milliseconds(&profile->out->buffer, before, MAX(time, profile->start) - profile->start);
}

static void put_text_member(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, ",\"%s\":", name);
    put_json_string(out, text ? text : "");
}

static void put_meta(const struct profile *profile)
{
    struct buffer *out = &profile->out->buffer;
    const struct recording *recording = selection_recording(profile->selection);
    const char *command = recording_property(recording, PROPERTY_COMMAND);
    uint64_t wall_offset = recording_wall_offset(recording);
    buffer_printf(out, "{\"meta\":{\"preprocessedProfileVersion\":%d,\"version\":%d",
                  PROCESSED_VERSION, GECKO_VERSION);
    put_text_member(out, "product", command ? command : "unspool");
    put_text_member(out, "oscpu", recording_property(recording, PROPERTY_KERNEL));
    put_text_member(out, "abi", recording_property(recording, PROPERTY_ARCH));
    put_milliseconds(out, ",\"interval\":", recording_sample_interval(recording));
    put_milliseconds(out, ",\"startTime\":", wall_offset ? wall_offset + profile->start : 0);
    buffer_put_text(
        out,
        ",\"importedFrom\":\"unspool\",\"processType\":0,\"stackwalk\":1,\"symbolicated\":true,"
        "\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
        "\"markerSchema\":[],\"categories\":["
        "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
        "{\"name\":\"JIT\",\"color\":\"green\",\"subcategories\":[\"Other\"]}]}");
}

static int by_time(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->node, b->node);
}

enum sample_column {
    COLUMN_TIME,
    COLUMN_STACK,
    COLUMN_WEIGHT,
    COLUMN_COUNT
};

static void put_cell(const struct profile *profile, struct firefox_tables *tables,
                     const struct point *point, enum sample_column column)
{
    struct buffer *out = &profile->out->buffer;
    if (column == COLUMN_TIME) {
        put_time(profile, "", point->time);
    } else if (column == COLUMN_STACK) {
        uint32_t stack = firefox_stack(tables, point->node);
        buffer_printf(out, stack == NO_STACK ? "null" : "%" PRIu32, stack);
    } else if (profile->is_wall) {
        put_milliseconds(out, "", point->weight);
    } else {
        buffer_printf(out, "%" PRIu64, point->weight);
    }
}

static struct usp_error *put_samples(const struct profile *profile, struct track *track,
                                     struct firefox_tables *tables)
{
    static const char *const names[COLUMN_COUNT] = {"time", "stack", "weight"};
    struct buffer *out = &profile->out->buffer;
    vector_sort(&track->points, by_time);
    buffer_printf(out, ",\"samples\":{\"length\":%zu,\"weightType\":\"%s\"", track->points.count,
                  profile->is_wall ? "tracing-ms" : "samples");
    for (enum sample_column column = 0; column < COLUMN_COUNT; column++) {
        buffer_printf(out, ",\"%s\":[", names[column]);
        vector_each(point, &track->points) {
            buffer_put_text(out, point == track->points.items ? "" : ",");
            put_cell(profile, tables, point, column);
            TRY(outlet_drain(profile->out));
        }
        buffer_put_text(out, "]");
    }
    buffer_put_text(out, "}");
    return NULL;
}

static const char *marker_name(const struct note *note, struct buffer *name)
{
    name->size = 0;
    if (note->kind == NOTE_LOSS)
        buffer_printf(name, "lost %s (%s)", format_count(note->count).text,
                      loss_cause_name(note->cause));
    else if (note->kind == NOTE_THROTTLE)
        buffer_put_text(name, "throttled");
    else if (note->kind == NOTE_MARK || note->kind == NOTE_CHANGE)
        buffer_put_text(name, note->text);
    else
        return NULL;
    return buffer_text(name);
}

/* Notes belong to no thread, so the first track has them. */
static struct usp_error *put_markers(const struct profile *profile, bool has_notes,
                                     struct firefox_tables *tables)
{
    struct buffer *out = &profile->out->buffer;
    CLEANUP(buffer_free) struct buffer name = {0}, names = {0};
    size_t note_count, length = 0;
    const struct recorded_note *notes =
        recording_notes(selection_recording(profile->selection), &note_count);
    buffer_put_text(out, ",\"markers\":{\"startTime\":[");
    for (size_t i = 0; has_notes && i < note_count; i++) {
        if (!selection_has_note(profile->selection, &notes[i]) ||
            !marker_name(&notes[i].note, &name))
            continue;
        const char *comma = length++ ? "," : "";
        put_time(profile, comma, notes[i].note.time);
        buffer_printf(&names, "%s%" PRIu32, comma, firefox_string(tables, buffer_text(&name)));
    }
    buffer_printf(out, "],\"name\":[%s],\"length\":%zu", buffer_text(&names), length);
    put_constant_column(out, "endTime", "null", length);
    put_constant_column(out, "data", "null", length);
    put_constant_column(out, "phase", "0", length);
    put_constant_column(out, "category", "0", length);
    buffer_put_text(out, "}");
    TRY_ALLOC(!name.failed && !names.failed);
    return NULL;
}

/* The profiler needs ids that no other track has, and takes texts as well as numbers. */
static void put_identity(const struct profile *profile, const struct track *track)
{
    struct buffer *out = &profile->out->buffer;
    const struct recorded_source *source = track->thread->source;
    const struct thread_info *thread = &track->thread->info;
    bool has_several_sources = recording_source_count(selection_recording(profile->selection)) > 1;
    buffer_printf(out, "{\"pid\":\"%d", thread->pid);
    if (has_several_sources)
        buffer_printf(out, ".%u", source->index);
    if (has_several_sources || profile->has_several_events)
        buffer_printf(out, "\",\"tid\":\"%d.%zu\"", thread->tid, track - profile->tracks.items);
    else
        buffer_printf(out, "\",\"tid\":%d", thread->tid);
    CLEANUP(buffer_free) struct buffer name = {0}, process = {0};
    buffer_put_text(&name, thread->comm);
    if (profile->has_several_events)
        buffer_printf(&name, " (%s)", track->event->info.name);
    buffer_put_text(&process, *thread->process_name ? thread->process_name : thread->comm);
    if (has_several_sources && *source->host)
        buffer_printf(&process, " on %s", source->host);
    put_text_member(out, "name", buffer_text(&name));
    put_text_member(out, "processName", buffer_text(&process));
    bool is_main = thread->pid == thread->tid && !profile->has_several_events;
    buffer_printf(out, ",\"isMainThread\":%s", is_main ? "true" : "false");
    out->failed |= name.failed || process.failed;
}

static struct usp_error *put_track(struct profile *profile, struct track *track)
{
    struct buffer *out = &profile->out->buffer;
    AUTO(firefox_tables) *tables = firefox_tables_new(&profile->tree, &profile->libraries);
    TRY_ALLOC(tables);
    bool is_first = track == profile->tracks.items;
    buffer_put_text(out, is_first ? "\n" : ",\n");
    put_identity(profile, track);
    buffer_put_text(out, ",\"processType\":\"default\",\"processStartupTime\":0,"
                         "\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
                         "\"pausedRanges\":[]");
    TRY(put_samples(profile, track, tables));
    TRY(put_markers(profile, is_first, tables));
    TRY(firefox_tables_put(tables, out));
    buffer_put_text(out, "}");
    return outlet_drain(profile->out);
}

static void put_library(struct buffer *out, const struct recorded_binary *binary)
{
    /* Breakpad reads a build ID as a GUID, whose first three fields are little-endian. */
    static const uint8_t order[BREAKPAD_ID_SIZE] = {3, 2, 1,  0,  5,  4,  7,  6,
                                                    8, 9, 10, 11, 12, 13, 14, 15};
    const struct build_id *id = &binary->info.build_id;
    buffer_put_text(out, "{\"arch\":\"\",\"breakpadId\":\"");
    for (size_t i = 0; i < BREAKPAD_ID_SIZE; i++)
        buffer_printf(out, "%02X", order[i] < id->size ? id->bytes[order[i]] : 0);
    buffer_put_text(out, "0\",\"codeId\":\"");
    for (size_t i = 0; i < id->size; i++)
        buffer_printf(out, "%02x", id->bytes[i]);
    buffer_put_text(out, "\"");
    put_text_member(out, "name", binary->name);
    put_text_member(out, "debugName", binary->name);
    put_text_member(out, "path", binary->info.path);
    put_text_member(out, "debugPath", binary->info.path);
    buffer_put_text(out, "}");
}

struct usp_error *export_firefox(const struct export_job *job)
{
    struct time_range range = selection_time_range(job->selection);
    uint64_t interval = recording_sample_interval(selection_recording(job->selection));
    CLEANUP(profile_free)
    struct profile profile = {
        .selection = job->selection,
        .out = job->out,
        .is_wall = selection_weight(job->selection) == WEIGHT_WALL,
        .start = range.first,
        .piece_length = MAX(interval, (range.last - range.first) / MAX_PIECES),
        .tree.shape.by_location = true,
    };
    TRY(scan_samples(job->selection, add_sample, &profile));
    struct buffer *out = &profile.out->buffer;
    put_meta(&profile);
    buffer_put_text(out, ",\"pages\":[],\"threads\":[");
    vector_each(track, &profile.tracks)
        TRY(put_track(&profile, track));
    buffer_put_text(out, "],\n\"libs\":[");
    for (size_t i = 0; i < profile.libraries.list.count; i++) {
        buffer_put_text(out, i ? "," : "");
        put_library(out, profile.libraries.list.items[i]);
    }
    buffer_put_text(out, "]}\n");
    return NULL;
}
