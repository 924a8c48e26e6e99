#include "cli/info.h"
#include "export/json_model.h"
#include "model/properties.h"

static void put_sources(struct json *json, const struct recording *recording)
{
    json_open(json, "sources", '[');
    for (size_t i = 0; i < recording_source_count(recording); i++) {
        const struct recorded_source *source = recording_source(recording, i);
        json_open(json, NULL, '{');
        json_address(json, "id", source->id);
        json_open(json, "properties", '{');
        for (size_t k = 0; k < source->property_count; k++)
            json_text(json, source->properties[k].key, source->properties[k].value);
        json_close(json, '}');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_events(struct json *json, const struct info *info)
{
    json_open(json, "events", '[');
    for (size_t i = 0; i < info->survey.events.count; i++) {
        const struct event_info *event = &recording_event(info->recording, i)->info;
        json_open(json, NULL, '{');
        json_text(json, "name", event->name);
        json_text(json, "kind", event_kind_name(event->kind));
        json_count(json, "frequency", event->frequency);
        json_count(json, "period", event->period);
        json_count(json, "samples", info->survey.events.items[i].samples);
        json_losses(json, &info->survey.events.items[i].losses);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_cuts(struct json *json, const struct survey *survey)
{
    json_open(json, "truncated_by_binary", '[');
    vector_each(cut, &survey->cuts) {
        json_open(json, NULL, '{');
        json_text(json, "reason", stack_status_name(cut->reason));
        json_text(json, "binary", cut->binary->info.path);
        json_count(json, "samples", cut->samples);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_binaries(struct json *json, const struct survey *survey)
{
    json_open(json, "binaries", '[');
    vector_each(each, &survey->binaries) {
        const struct recorded_binary *binary = each->binary;
        const struct build_id *build_id = &binary->info.build_id;
        if (!binary->index && !each->samples && !each->is_in_stacks)
            continue;
        json_open(json, NULL, '{');
        json_text(json, "path", binary->info.path);
        if (build_id->size)
            json_bytes(json, "build_id", (struct bytes){build_id->bytes, build_id->size});
        else
            json_text(json, "build_id", NULL);
        json_count(json, "samples", each->samples);
        json_flag(json, "in_stacks", each->is_in_stacks);
        json_text(json, "names", source_of_names(binary));
        json_flag(json, "has_names", binary->has_names);
        json_flag(json, "has_lines", binary->has_lines);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_notes(struct json *json, struct recording *recording)
{
    size_t count;
    const struct recorded_note *notes = recording_notes(recording, &count);
    json_open(json, "notes", '[');
    for (size_t i = 0; i < count; i++) {
        if (notes[i].note.kind != NOTE_MARK && notes[i].note.kind != NOTE_CHANGE)
            continue;
        json_open(json, NULL, '{');
        json_note(json, &notes[i]);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_streams(struct json *json, const struct recording *recording)
{
    json_open(json, "streams", '[');
    for (unsigned kind = 0; kind < CHUNK_END; kind++) {
        const struct stream_totals *totals = recording_stream_totals(recording, kind);
        if (!totals->chunks)
            continue;
        json_open(json, NULL, '{');
        json_text(json, "name", stream_name(kind));
        json_count(json, "chunks", totals->chunks);
        json_count(json, "records", totals->records);
        json_count(json, "bytes", totals->stored_bytes);
        json_count(json, "raw_bytes", totals->raw_bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_damage(struct json *json, const struct damage *damage)
{
    json_open(json, "damage", '{');
    json_count(json, "regions", damage->regions);
    json_count(json, "bytes", damage->bytes);
    json_count(json, "malformed_chunks", damage->malformed_chunks);
    json_count(json, "wrong_ends", damage->wrong_tallies);
    json_count(json, "missing_ends", damage->unfinished_copies);
    json_count(json, "unreadable_samples", damage->unreadable_samples);
    json_close(json, '}');
}

struct usp_error *info_put_json(const struct info *info, struct outlet *out)
{
    struct json *json = &(struct json){&out->buffer};
    const struct survey *survey = &info->survey;
    struct time_range times = recording_time_range(info->recording);
    json_open(json, NULL, '{');
    json_count(json, "format_version", SPOOL_MAJOR_VERSION);
    json_flag(json, "closed", !info->damage.unfinished_copies);
    json_flag(json, "damaged", damage_found(&info->damage) || info->input->import_damage);
    json_count(json, "bytes", info->size);
    static const char *const keys[] = {PROPERTY_UNWINDER, PROPERTY_HOST, PROPERTY_COMMAND,
                                       PROPERTY_SYMBOLS};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_text(json, keys[i], recording_property(info->recording, keys[i]));
    json_count(json, "first_time", times.first);
    json_count(json, "last_time", times.last);
    json_count(json, "samples", survey->totals.samples);
    json_count(json, "idle", survey->idle);
    json_count(json, "processes", survey->processes);
    json_count(json, "threads", survey->threads);
    json_losses(json, &survey->losses);
    json_stacks(json, &survey->totals);
    put_cuts(json, survey);
    put_events(json, info);
    put_binaries(json, survey);
    put_notes(json, info->recording);
    json_open(json, "discloses", '[');
    for (unsigned i = 0; i < DISCLOSED_COUNT; i++)
        if (survey->discloses[i])
            json_text(json, NULL, disclosed_name(i));
    json_close(json, ']');
    put_streams(json, info->recording);
    json_count(json, "segments", recording_segment_count(info->recording));
    put_sources(json, info->recording);
    put_damage(json, &info->damage);
    json_close(json, '}');
    json_end_line(json);
    return outlet_flush(out);
}
