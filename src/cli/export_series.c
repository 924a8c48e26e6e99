#include "cli/export_series.h"

#include "analysis/live_reader.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/messages.h"
#include "cli/stop_signals.h"
#include "export/pprof_series.h"
#include "stream/address.h"
#include "stream/series.h"

#define TICK (100 * NS_PER_MS)

static struct usp_error *write_profile(void *context, uint64_t start, struct bytes profile)
{
    struct series *files = context;
    struct file_name name = series_name_at(files, start);
    AUTO_CLOSE int fd = -1;
    TRY(place_create(files->place, name.text, &fd));
    TRY(write_all(fd, profile.data, profile.size, name.text));
    TRY(series_finish(files, &name));
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s%s\n", files->place->path, name.text + strlen(files->place->name));
    TRY(buffer_check(&line));
    return write_all(STDOUT_FILENO, line.data, line.size, "standard output");
}

/* Which event has samples first is chance, so the first one that was defined is taken. */
static void choose_event(struct live_reader *reader)
{
    struct filter *filter = &reader->filter;
    if (filter->events.count || filter->weight == WEIGHT_WALL || !reader->recording ||
        !recording_event_count(reader->recording))
        return;
    const struct recorded_event *first = recording_event(reader->recording, 0);
    if (recording_event_count(reader->recording) > 1)
        say("using %s; -e chooses another event", first->info.name);
    filter->events.items = (const char **)&first->info.name;
    filter->events.count = 1;
}

static struct usp_error *follow(const char *source, struct subscription *subscription,
                                const struct filter *filter, struct pprof_series *profiles)
{
    CLEANUP(live_reader_free) struct live_reader reader = {*filter, pprof_series_add, profiles};
    reader.filter.wants_one_scale = false;
    catch_stop_signals();
    uint64_t lost = 0;
    for (bool is_last = false; !is_last;) {
        AUTO(chunk) *chunk = NULL;
        TRY(subscription_next(subscription, clock_now() + TICK, &chunk));
        if (chunk)
            TRY(live_reader_add(&reader, chunk));
        choose_event(&reader);
        is_last = subscription->has_ended || stop_is_due(source);
        TRY(live_reader_read(&reader, is_last));
        profiles->lost += reader.lost - lost;
        lost = reader.lost;
        TRY(pprof_series_deliver(profiles, is_last));
    }
    if (lost)
        say("%s samples were lost", format_count(lost).text);
    return NULL;
}

/* A pipe counts as live: it may never end. */
static const char *live_source(const struct input_options *input,
                               const struct invocation *invocation)
{
    if (input->paths.count + invocation->operand_count != 1)
        return NULL;
    const char *source = input->paths.count ? input->paths.items[0] : invocation->operands[0];
    struct stat status;
    if (starts_with(source, UNIX_PREFIX) || starts_with(source, NATS_PREFIX))
        return source;
    if (strcmp(source, "-") != 0 ? stat(source, &status) : fstat(STDIN_FILENO, &status))
        return NULL;
    return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ? source : NULL;
}

struct usp_error *export_series(const struct series_options *options,
                                const struct input_options *input_options,
                                const struct filter *filter, const char *output,
                                struct invocation *invocation)
{
    if (options->interval < NS_PER_MS)
        return error_new(USP_ERROR_USAGE, "--every must be at least 1ms");
    CLEANUP(place_close) struct place place = NO_PLACE;
    TRY(place_open(output, &place));
    TRY(series_check(&place));
    TRY(place_check(&place));
    CLEANUP(series_free) struct series files = {&place};
    CLEANUP(input_close) struct input input = {0};
    CLEANUP(pprof_series_free)
    struct pprof_series profiles = {options->interval, filter->weight, write_profile, &files};
    const char *source = live_source(input_options, invocation);
    if (!source) {
        TRY(input_open(&input, input_options, invocation));
        TRY(input_select(&input, filter));
        TRY(pprof_series_write(&profiles, input.selection));
        input_conclude(&input, invocation);
        return NULL;
    }
    if (filter->time)
        return error_new(USP_ERROR_USAGE, "--time needs a file, not a live source");
    AUTO(subscription) *subscription = NULL;
    TRY(source_open(source, &options->source, &options->nats, &subscription));
    TRY(follow(source, subscription, filter, &profiles));
    if (source_report_damage(source, subscription))
        invocation->exit_status = EXIT_DAMAGED;
    return NULL;
}
