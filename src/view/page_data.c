#include "view/page_data.h"

#include "model/properties.h"
#include "view/page_encoding.h"
#include "view/page_samples.h"

static const struct {
    const char *label, *property;
} facts[] = {
    {"Command", PROPERTY_COMMAND}, {"Host", PROPERTY_HOST},
    {"Kernel", PROPERTY_KERNEL},   {"Architecture", PROPERTY_ARCH},
    {"CPUs", PROPERTY_CPUS},       {"Unwinder", PROPERTY_UNWINDER},
    {"Symbols", PROPERTY_SYMBOLS}, {"Written by", PROPERTY_WRITER},
};

static void put_start_date(const struct recording *recording, struct buffer *out)
{
    char date[64] = "";
    const char *offset = recording_property(recording, PROPERTY_WALL_OFFSET);
    uint64_t first = recording_time_range(recording).first;
    if (offset && first) {
        time_t seconds = (time_t)((first + strtoull(offset, NULL, 10)) / NS_PER_SECOND);
        struct tm parts;
        if (gmtime_r(&seconds, &parts))
            strftime(date, sizeof(date), "%F %T UTC", &parts);
    }
    page_put_text(out, date);
}

static void put_facts(const struct recording *recording, struct buffer *out)
{
    buffer_put_varint(out, ARRAY_SIZE(facts) + 1);
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
        page_put_text(out, facts[i].label);
        page_put_text(out, recording_property(recording, facts[i].property) ?: "");
    }
    page_put_text(out, "Started");
    put_start_date(recording, out);
}

static void put_damage(struct recording *recording, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct damage damage = recording_damage(recording);
    damage_describe(&damage, &text);
    page_put_text(out, buffer_text(&text));
    out->failed |= text.failed;
}

/* Steps from the recording's start; a time outside the selected range is taken as its nearer end.
 */
static uint64_t step_of(const struct selection *selection, uint64_t time)
{
    uint64_t origin = recording_time_range(selection_recording(selection)).first;
    struct time_range range = selection_time_range(selection);
    time = MIN(MAX(time, range.first), range.last);
    return time > origin ? (time - origin) / PAGE_TIME_STEP : 0;
}

static bool is_shown(const struct selection *selection, const struct recorded_note *note)
{
    return note->note.kind <= NOTE_CHANGE && selection_has_note(selection, note);
}

static void put_note(const struct selection *selection, const struct recorded_note *recorded,
                     struct buffer *out)
{
    const struct note *note = &recorded->note;
    char loss[200];
    snprintf(loss, sizeof(loss), "%s; %s", loss_cause_name(note->cause),
             loss_cause_advice(note->cause));
    buffer_put_varint(out, note->kind);
    buffer_put_varint(out, step_of(selection, note->time));
    buffer_put_varint(out, note->count);
    page_put_text(out, note->kind == NOTE_LOSS ? loss : note->text ?: "");
    page_put_text(out, recorded->event ? recorded->event->info.name : "");
}

static void put_notes(const struct selection *selection, struct buffer *out)
{
    size_t count, shown = 0;
    const struct recorded_note *notes = recording_notes(selection_recording(selection), &count);
    for (size_t i = 0; i < count; i++)
        shown += is_shown(selection, &notes[i]);
    buffer_put_varint(out, shown);
    for (size_t i = 0; i < count; i++) {
        if (is_shown(selection, &notes[i]))
            put_note(selection, &notes[i], out);
    }
}

static void put_events(const struct recording *recording, struct buffer *out)
{
    buffer_put_varint(out, recording_event_count(recording));
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        const struct event_info *event = &recording_event(recording, i)->info;
        page_put_text(out, event->name);
        buffer_put_varint(out, event->kind);
        buffer_put_varint(out, event->is_aggregated);
    }
}

static void put_recording(const struct page_source *source, const struct page_samples *samples,
                          const index_list *site_numbers, struct buffer *out)
{
    const struct selection *selection = source->selection;
    struct recording *recording = selection_recording(selection);
    bool has_times = recording_time_range(recording).last != 0;
    page_put_text(out, source->name);
    put_damage(recording, out);
    put_facts(recording, out);
    buffer_put_varint(out, step_of(selection, 0));
    buffer_put_varint(out, has_times ? step_of(selection, UINT64_MAX) + 1 : 0);
    buffer_put_varint(out, recording_sample_interval(recording) ?: 1);
    put_notes(selection, out);
    put_events(recording, out);
    page_samples_put(samples, site_numbers, out);
}

struct usp_error *page_data_put(const struct page_content *content, struct buffer *out)
{
    /* Two builds seldom inline alike, and that alone should not show as a change. */
    CLEANUP(page_tree_free)
    struct page_tree tree = {.hides_inlining = content->base.selection != NULL};
    CLEANUP(vector_free) index_list site_numbers = {0};
    AUTO(page_samples) *samples = NULL;
    AUTO(page_samples) *base_samples = NULL;
    TRY(page_tree_init(&tree));
    TRY(page_samples_collect(content->recording.selection, &tree, &samples));
    if (content->base.selection)
        TRY(page_samples_collect(content->base.selection, &tree, &base_samples));

    buffer_put_varint(out, content->first_weight);
    buffer_put_varint(out, content->starts_with_idle);
    TRY(page_tree_put(&tree, out, &site_numbers));
    buffer_put_varint(out, base_samples ? 2 : 1);
    put_recording(&content->recording, samples, &site_numbers, out);
    if (base_samples)
        put_recording(&content->base, base_samples, &site_numbers, out);
    return buffer_check(out);
}
