#include "cli/summary.h"

#include <math.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "export/json_model.h"

const char *const weight_names[] = {
    [WEIGHT_SAMPLES] = "samples", [WEIGHT_PERIOD] = "period", [WEIGHT_WALL] = "wall", NULL};

struct short_text format_duration(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct short_text result;
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; value >= 999.995 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1000;
    snprintf(result.text, sizeof(result.text), "%.*f %s", unit ? 2 : 0, value, units[unit]);
    return result;
}

struct short_text format_weight(uint64_t amount, enum weight weight)
{
    return weight == WEIGHT_WALL ? format_duration(amount) : format_count(amount);
}

void put_stack_shares(struct buffer *out, const struct totals *totals)
{
    uint64_t whole = totals->by_status[STACK_COMPLETE], cut = totals_truncated(totals);
    size_t start = out->size;
#define AND (out->size > start ? ", " : "")
    /* Rounded down, so that 100% means all. */
    if (whole || cut)
        buffer_printf(out, "%.2f%% whole", floor(percent_of(whole, whole + cut) * 100) / 100);
    if (cut)
        buffer_printf(out, ", %s cut", format_count(cut).text);
    if (totals->by_status[STACK_KERNEL_ONLY])
        buffer_printf(out, "%s%s with no user stack", AND,
                      format_count(totals->by_status[STACK_KERNEL_ONLY]).text);
    if (totals->by_status[STACK_AS_GIVEN])
        buffer_printf(out, "%s%s as their source gave them", AND,
                      format_count(totals->by_status[STACK_AS_GIVEN]).text);
#undef AND
}

static void put_sample_line(struct buffer *out, const struct selection *selection,
                            const struct totals *totals)
{
    const struct recording *recording = selection_recording(selection);
    buffer_printf(out, "%s sample%s", format_count(totals->samples).text,
                  totals->samples == 1 ? "" : "s");
    const char *separator = " of ";
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        if (!selection_has_event(selection, recording_event(recording, i)))
            continue;
        buffer_put_text(out, separator);
        put_printable(out, recording_event(recording, i)->info.name);
        separator = ", ";
    }
    struct time_range times = selection_time_range(selection);
    if (times.last > times.first)
        buffer_printf(out, " over %s", format_duration(times.last - times.first).text);
    enum weight weight = selection_weight(selection);
    if (weight != WEIGHT_SAMPLES)
        buffer_printf(out, "; %s %s", format_weight(totals->weight, weight).text,
                      weight == WEIGHT_WALL ? "of wall time" : "by period");
}

void summary_put_text(struct screen *screen, const char *label, const struct selection *selection,
                      const struct totals *totals)
{
    struct buffer *out = &screen->out.buffer;
    buffer_printf(out, "# %s", label);
    put_sample_line(out, selection, totals);
    if (totals->samples) {
        buffer_printf(out, "\n# %sstacks: ", label);
        put_stack_shares(out, totals);
        buffer_put_text(out, totals_truncated(totals) ? "; unspool info says why" : "");
    }
    buffer_put_u8(out, '\n');
    struct losses losses = selection_losses(selection);
    if (!losses.samples && !losses.throttles)
        return;
    screen_ink(screen, INK_RED);
    buffer_printf(out, "# %s%s samples lost, %s throttles; unspool info has the cure", label,
                  format_count(losses.samples).text, format_count(losses.throttles).text);
    screen_ink(screen, INK_PLAIN);
    buffer_put_u8(out, '\n');
}

void summary_put_json(struct json *json, const struct selection *selection,
                      const struct totals *totals)
{
    const struct recording *recording = selection_recording(selection);
    json_open(json, "events", '[');
    for (size_t i = 0; i < recording_event_count(recording); i++)
        if (selection_has_event(selection, recording_event(recording, i)))
            json_text(json, NULL, recording_event(recording, i)->info.name);
    json_close(json, ']');
    json_text(json, "weight", weight_names[selection_weight(selection)]);
    json_count(json, "total", totals->weight);
    json_count(json, "samples", totals->samples);
    json_stacks(json, totals);
    struct losses losses = selection_losses(selection);
    json_losses(json, &losses);
}
