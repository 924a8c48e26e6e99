#include "control/status.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "export/json.h"

static void put_named(struct buffer *out, const char *label, const char *name)
{
    buffer_printf(out, "%-9s", label);
    put_printable(out, name);
}

static void put_events(const struct capture_status *capture, struct buffer *out)
{
    vector_each(event, &capture->events) {
        put_named(out, "event", event->name);
        if (event->rate.frequency)
            buffer_printf(out, ", %" PRIu64 " Hz", event->rate.frequency);
        else if (event->rate.period)
            buffer_printf(out, ", period %" PRIu64, event->rate.period);
        buffer_put_u8(out, '\n');
    }
}

static void put_targets(const struct capture_status *capture, struct buffer *out)
{
    vector_each(target, &capture->targets) {
        put_named(out, "target", target_kind_name(target->kind));
        if (target->kind == TARGET_CGROUP) {
            buffer_put_u8(out, ' ');
            put_printable(out, target->path);
        } else if (target->kind != TARGET_ALL) {
            buffer_printf(out, " %d", target->id);
        }
        buffer_put_u8(out, '\n');
    }
}

struct usp_error *status_as_text(const struct recorder_status *status, void *out)
{
    buffer_printf(out, "%s, %.1f s from the start, --unwind %s\n%s samples, %s lost, %s\n",
                  status->capture.is_paused ? "paused" : "recording",
                  (double)status->elapsed / NS_PER_SECOND, unwinder_names[status->unwinder],
                  format_count(status->tally.samples).text,
                  format_count(tally_lost_samples(&status->tally)).text,
                  format_size(status->outputs.size).text);
    put_events(&status->capture, out);
    put_targets(&status->capture, out);
    vector_each(output, &status->outputs.destinations) {
        put_named(out, "output", output->name);
        buffer_printf(out, ", %s, %s", output->state, format_size(output->size).text);
        if (output->subscribers)
            buffer_printf(out, ", %" PRIu64 " subscribed", output->subscribers);
        if (output->missed)
            buffer_printf(out, ", %s samples missed", format_count(output->missed).text);
        if (output->failure) {
            buffer_put_text(out, ": ");
            put_printable(out, output->failure);
        }
        buffer_put_u8(out, '\n');
    }
    return buffer_check(out);
}

static void put_capture_json(const struct capture_status *capture, struct json *json)
{
    json_open(json, "events", '[');
    vector_each(event, &capture->events) {
        json_open(json, NULL, '{');
        json_text(json, "name", event->name);
        if (event->rate.frequency || event->rate.period)
            json_count(json, event->rate.period ? "period" : "frequency",
                       event->rate.period ?: event->rate.frequency);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "targets", '[');
    vector_each(target, &capture->targets) {
        json_open(json, NULL, '{');
        json_text(json, "kind", target_kind_name(target->kind));
        if (target->kind == TARGET_CGROUP)
            json_text(json, "path", target->path);
        else if (target->kind != TARGET_ALL)
            json_integer(json, "id", target->id);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_outputs_json(const struct hub_status *outputs, struct json *json)
{
    json_open(json, "outputs", '[');
    vector_each(output, &outputs->destinations) {
        json_open(json, NULL, '{');
        json_text(json, "name", output->name);
        json_text(json, "state", output->state);
        json_text(json, "failure", output->failure);
        json_count(json, "bytes", output->size);
        json_count(json, "backlog_bytes", output->backlog);
        json_count(json, "missed", output->missed);
        json_count(json, "files", output->files);
        json_count(json, "subscribers", output->subscribers);
        json_close(json, '}');
    }
    json_close(json, ']');
}

struct usp_error *status_as_json(const struct recorder_status *status, void *out)
{
    struct json json = {out};
    json_open(&json, NULL, '{');
    json_text(&json, "version", usp_version());
    json_flag(&json, "paused", status->capture.is_paused);
    json_text(&json, "unwinder", unwinder_names[status->unwinder]);
    json_count(&json, "elapsed_ns", status->elapsed);
    json_count(&json, "samples", status->tally.samples);
    json_count(&json, "lost", tally_lost_samples(&status->tally));
    json_count(&json, "bytes", status->outputs.size);
    put_capture_json(&status->capture, &json);
    put_outputs_json(&status->outputs, &json);
    json_close(&json, '}');
    json_end_line(&json);
    return buffer_check(out);
}
