#include <time.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/info.h"
#include "cli/summary.h"
#include "model/properties.h"

#define LABEL_WIDTH 11
/* Longer lists are for --json. */
#define MOST_LISTED 40
#define MOST_CUTS_LISTED 8

static void put_label(struct screen *screen, const char *label)
{
    screen_ink(screen, INK_BOLD);
    screen_put_padded(screen, label, LABEL_WIDTH);
    screen_ink(screen, INK_PLAIN);
}

static void put_heading(struct screen *screen, const char *heading)
{
    buffer_put_u8(&screen->out.buffer, '\n');
    screen_ink(screen, INK_BOLD);
    buffer_put_text(&screen->out.buffer, heading);
    screen_ink(screen, INK_PLAIN);
    buffer_put_u8(&screen->out.buffer, '\n');
}

static void put_line(struct buffer *out, const char *text)
{
    put_printable(out, text);
    buffer_put_u8(out, '\n');
}

static void put_rest(struct buffer *out, size_t count, size_t listed)
{
    if (count > listed)
        buffer_printf(out, "  and %s more; --json lists all\n", format_count(count - listed).text);
}

static void put_file(const struct info *info, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    put_label(screen, "File");
    put_printable(out, info->input->name);
    if (info->input->file_count > 1)
        buffer_printf(out, " and %zu more", info->input->file_count - 1);
    buffer_printf(out, ", %s", format_size(info->size).text);
    if (info->survey.totals.samples)
        buffer_printf(out, " (%.1f bytes a sample)",
                      (double)info->size / (double)info->survey.totals.samples);
    if (info->input->has_imported)
        buffer_put_text(out, ", imported just now, ");
    else
        buffer_printf(out, ", format %d, ", SPOOL_MAJOR_VERSION);
    if (damage_found(&info->damage))
        damage_describe(&info->damage, out);
    else
        buffer_put_text(out, info->input->import_damage ? "damaged" : "closed");
    buffer_put_u8(out, '\n');
}

static void put_source(struct screen *screen, const struct recorded_source *source)
{
    static const struct {
        const char *key, *before, *after;
    } parts[] = {
        {PROPERTY_HOST, "", ""},
        {PROPERTY_KERNEL, "Linux ", ""},
        {PROPERTY_ARCH, "", ""},
        {PROPERTY_CPUS, "", " CPUs"},
        {PROPERTY_WRITER, "", ""},
        {PROPERTY_UNWINDER, "unwinder: ", ""},
        {PROPERTY_SYMBOLS, "symbols: ", ""},
    };
    struct buffer *out = &screen->out.buffer;
    const char *separator = "";
    put_label(screen, "Source");
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const char *value = source_property(source, parts[i].key);
        if (!value)
            continue;
        buffer_printf(out, "%s%s", separator, parts[i].before);
        put_printable(out, value);
        buffer_put_text(out, parts[i].after);
        separator = ", ";
    }
    put_line(out, *separator ? "" : "unknown");
    const char *command = source_property(source, PROPERTY_COMMAND);
    if (command) {
        put_label(screen, "Command");
        put_line(out, command);
    }
}

static void put_times(const struct info *info, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    struct time_range times = recording_time_range(info->recording);
    if (!times.last)
        return;
    put_label(screen, "Time");
    buffer_printf(out, "%s, from timestamp %.6f", format_duration(times.last - times.first).text,
                  (double)times.first / NS_PER_SECOND);
    const char *offset = recording_property(info->recording, PROPERTY_WALL_OFFSET);
    time_t start = offset ? (time_t)((times.first + strtoll(offset, NULL, 10)) / NS_PER_SECOND) : 0;
    struct tm parts;
    char date[64];
    if (start && gmtime_r(&start, &parts) && strftime(date, sizeof(date), "%F %T UTC", &parts))
        buffer_printf(out, " (%s)", date);
    buffer_put_u8(out, '\n');
}

static void put_counts(const struct survey *survey, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    put_label(screen, "Samples");
    buffer_printf(out, "%s of %s thread%s in %s process%s",
                  format_count(survey->totals.samples).text, format_count(survey->threads).text,
                  survey->threads == 1 ? "" : "s", format_count(survey->processes).text,
                  survey->processes == 1 ? "" : "es");
    if (survey->idle)
        buffer_printf(out, ", %s idle", format_count(survey->idle).text);
    buffer_printf(out, "; %s lost\n", format_count(survey->losses.samples).text);
    if (!survey->totals.samples)
        return;
    put_label(screen, "Stacks");
    put_stack_shares(out, &survey->totals);
    buffer_put_u8(out, '\n');
}

static void put_events(const struct info *info, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    put_heading(screen, "Events");
    for (size_t i = 0; i < info->survey.events.count; i++) {
        const struct event_info *event = &recording_event(info->recording, i)->info;
        const struct event_survey *counts = &info->survey.events.items[i];
        buffer_printf(out, "%13s  ", format_count(counts->samples).text);
        put_printable(out, event->name);
        if (event->frequency)
            buffer_printf(out, " at %s Hz", format_count(event->frequency).text);
        else if (event->period > 1)
            buffer_printf(out, ", one in %s", format_count(event->period).text);
        if (counts->losses.samples)
            buffer_printf(out, "; %s lost", format_count(counts->losses.samples).text);
        buffer_put_u8(out, '\n');
    }
}

static void put_cuts(const struct survey *survey, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    if (survey->cuts.count)
        put_heading(screen, "Cut stacks, by the binary in which the walk ended");
    const struct cut_survey *cuts = survey->cuts.items;
    for (size_t first = 0, end; first < survey->cuts.count; first = end) {
        enum stack_status reason = cuts[first].reason;
        buffer_printf(out, "  %s: %s\n", stack_status_name(reason), stack_status_advice(reason));
        for (end = first; end < survey->cuts.count && cuts[end].reason == reason; end++) {
            if (end - first >= MOST_CUTS_LISTED)
                continue;
            buffer_printf(out, "%13s  ", format_count(cuts[end].samples).text);
            put_line(out, cuts[end].binary->info.path);
        }
        put_rest(out, end - first, MOST_CUTS_LISTED);
    }
}

static void put_losses(const struct losses *losses, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    if (losses->samples || losses->throttles || losses->by_cause[LOSS_TRACKING])
        put_heading(screen, "Losses");
    for (unsigned cause = 0; cause <= LOSS_CAUSE_COUNT; cause++)
        if (losses->by_cause[cause])
            buffer_printf(out, "%13s  %s%s: %s\n", format_count(losses->by_cause[cause]).text,
                          loss_cause_name(cause), cause == LOSS_TRACKING ? " records" : "",
                          loss_cause_advice(cause));
    if (losses->throttles)
        buffer_printf(out, "%13s  times the kernel throttled an event: %s\n",
                      format_count(losses->throttles).text, loss_cause_advice(LOSS_THROTTLED));
}

static void put_binary(struct buffer *out, const struct binary_survey *each, uint64_t all)
{
    const struct binary_info *binary = &each->binary->info;
    buffer_printf(out, "%12.2f%%  ", percent_of(each->samples, all));
    put_line(out, binary->path);
    if (!each->binary->index)
        return;
    buffer_printf(out, "%15s%s", "", binary->build_id.size ? "build ID " : "no build ID");
    for (unsigned i = 0; i < binary->build_id.size; i++)
        buffer_printf(out, "%02x", binary->build_id.bytes[i]);
    buffer_put_text(out, "; names: ");
    put_line(out, source_of_names(each->binary));
}

static void put_binaries(const struct survey *survey, struct screen *screen)
{
    size_t count = 0, listed = 0;
    vector_each(each, &survey->binaries) {
        bool is_used = each->samples || each->is_in_stacks;
        count += is_used || each->binary->index;
        if (is_used && !listed++)
            put_heading(screen, "Binaries, by their share of samples");
        if (is_used)
            put_binary(&screen->out.buffer, each, survey->totals.samples);
    }
    if (listed && count > listed)
        buffer_printf(&screen->out.buffer, "  and %s that are in no stack; --json lists all\n",
                      format_count(count - listed).text);
}

static void put_notes(struct recording *recording, struct screen *screen)
{
    struct buffer *out = &screen->out.buffer;
    size_t note_count, count = 0;
    const struct recorded_note *notes = recording_notes(recording, &note_count);
    uint64_t start = recording_time_range(recording).first;
    for (size_t i = 0; i < note_count; i++) {
        const struct note *note = &notes[i].note;
        if ((note->kind != NOTE_MARK && note->kind != NOTE_CHANGE) || count++ >= MOST_LISTED)
            continue;
        if (count == 1)
            put_heading(screen, "Marks and changes, from the first sample");
        buffer_printf(out, "%11.3f s  %s: ", (double)(int64_t)(note->time - start) / NS_PER_SECOND,
                      note->kind == NOTE_MARK ? "mark" : "change");
        put_line(out, note->text);
    }
    put_rest(out, count, MOST_LISTED);
}

static void put_streams(const struct recording *recording, struct screen *screen)
{
    put_heading(screen, "Streams");
    for (unsigned kind = 0; kind < CHUNK_END; kind++) {
        const struct stream_totals *totals = recording_stream_totals(recording, kind);
        if (totals->chunks)
            buffer_printf(&screen->out.buffer, "%13s  %s: %s record%s in %s chunk%s\n",
                          format_size(totals->stored_bytes).text, stream_name(kind),
                          format_count(totals->records).text, totals->records == 1 ? "" : "s",
                          format_count(totals->chunks).text, totals->chunks == 1 ? "" : "s");
    }
}

static void put_disclosures(const struct survey *survey, bool is_imported, struct screen *screen)
{
    static const enum disclosed often_secret[] = {DISCLOSED_COMMAND_LINE, DISCLOSED_USER_FUNCTIONS,
                                                  DISCLOSED_SOURCE_PATHS};
    struct buffer *out = &screen->out.buffer;
    put_heading(screen, is_imported ? "A recording imported from this file would disclose"
                                    : "This file discloses");
    buffer_put_text(out, "  when and at which code addresses samples were taken\n");
    for (unsigned i = 0; i < DISCLOSED_COUNT; i++)
        if (survey->discloses[i])
            buffer_printf(out, "  %s\n", disclosed_description(i));
    put_heading(screen, is_imported ? "That recording, unlike this file perhaps, would not hold"
                                    : "It does not hold");
    buffer_put_text(out, "  copies of stack memory\n");
    for (size_t i = 0; i < ARRAY_SIZE(often_secret); i++)
        if (!survey->discloses[often_secret[i]] && (often_secret[i] != DISCLOSED_COMMAND_LINE ||
                                                    !survey->discloses[DISCLOSED_PERF_RECORDS]))
            buffer_printf(out, "  %s\n", disclosed_description(often_secret[i]));
}

struct usp_error *info_put_text(const struct info *info, struct screen *screen)
{
    put_file(info, screen);
    size_t source_count = recording_source_count(info->recording);
    for (size_t i = 0; i < MIN(source_count, MOST_LISTED); i++)
        put_source(screen, recording_source(info->recording, i));
    put_rest(&screen->out.buffer, source_count, MOST_LISTED);
    put_times(info, screen);
    put_counts(&info->survey, screen);
    put_events(info, screen);
    put_cuts(&info->survey, screen);
    put_losses(&info->survey.losses, screen);
    put_binaries(&info->survey, screen);
    put_notes(info->recording, screen);
    put_streams(info->recording, screen);
    put_disclosures(&info->survey, info->input->has_imported, screen);
    return outlet_flush(&screen->out);
}
