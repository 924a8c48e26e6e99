#include "base/clock.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/source_options.h"
#include "cli/stop_signals.h"
#include "spool/records.h"

#define TICK (100 * NS_PER_MS)

struct subscribe_arguments {
    struct source_options source;
    uint64_t duration;
    struct output_options outputs;
};

static volatile sig_atomic_t switch_is_wanted;

static void note_switch(int number)
{
    (void)number;
    switch_is_wanted = 1;
}

static void switch_output(struct hub *hub, bool is_flight_recorder)
{
    AUTO_FREE char *paths = NULL;
    AUTO(usp_error) *error = is_flight_recorder ? hub_dump(hub, &paths) : hub_rotate(hub);
    if (error)
        say("%s", usp_error_message(error));
    else if (paths)
        say("dumped %s", paths);
}

static struct usp_error *count_gap(void *context, const struct note *note)
{
    if (note->kind == NOTE_LOSS && note->cause == LOSS_GAP)
        *(uint64_t *)context += note->count;
    return NULL;
}

static struct usp_error *relay(const char *source, struct subscription *subscription,
                               struct hub *hub, const struct subscribe_arguments *arguments,
                               uint64_t *missed)
{
    struct chunk_sink *sink = hub_sink(hub);
    unsigned restarts_passed_on = sink->restarts_wanted;
    uint64_t start = clock_now(), next_status = start;
    while (!subscription->has_ended && !stop_is_due(source) && !hub_has_failed(hub)) {
        uint64_t now = clock_now();
        if (arguments->duration && now - start >= arguments->duration)
            break;
        if (now >= next_status) {
            status_show("received %s", format_size(hub_size(hub)).text);
            next_status = now + 5 * TICK;
        }
        if (switch_is_wanted) {
            switch_is_wanted = 0;
            switch_output(hub, arguments->outputs.hub.flight_time);
        }
        if (sink->restarts_wanted != restarts_passed_on) {
            restarts_passed_on = sink->restarts_wanted;
            subscription_restart(subscription);
        }
        AUTO(chunk) *chunk = NULL;
        TRY(subscription_next(subscription, now + TICK, &chunk));
        /* Judging the contents of chunks is left to whoever reads the copy. */
        if (chunk && chunk->header.kind == CHUNK_NOTES)
            error_discard(chunk_visit_records(
                chunk, &(struct record_visitor){.note = count_gap, .context = missed}));
        if (chunk)
            TRY(sink->put(sink, chunk));
    }
    return NULL;
}

static struct usp_error *run_subscribe(struct invocation *invocation)
{
    const struct subscribe_arguments *arguments = invocation->arguments;
    if (invocation->operand_count != 1)
        return error_new(USP_ERROR_USAGE, "name one source: unix:PATH, nats://HOST/SUBJECT or -");
    const char *source = invocation->operands[0];
    AUTO(hub) *hub = NULL;
    AUTO(subscription) *subscription = NULL;
    TRY(outputs_open(&arguments->outputs, DEFAULT_RECORDING, &hub));
    TRY(source_open(source, &arguments->source, &arguments->outputs.hub.nats, &subscription));
    catch_stop_signals();
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note_switch}, NULL);
    TRY(hub_commit(hub));
    uint64_t missed = 0;
    TRY(relay(source, subscription, hub, arguments, &missed));

    /* The copy of a recording that broke off must not pass for a whole one. */
    if (source_report_damage(source, subscription)) {
        invocation->exit_status = EXIT_DAMAGED;
        TRY(hub_close_unfinished(hub));
    } else {
        TRY(hub_close(hub));
    }
    CLEANUP(buffer_free) struct buffer written = {0};
    TRY(outputs_describe(hub, &written));
    if (missed)
        buffer_printf(&written, "; missed %s by falling behind (raise the recorder's --backlog)",
                      format_count(missed).text);
    say("received %s", buffer_text(&written));
    return NULL;
}

static const struct option_spec subscribe_specs[] = {
    {0, "duration", "SECONDS", "stop after this long", set_seconds,
     offsetof(struct subscribe_arguments, duration)},
    {0},
};

DEFINE_COMMAND(subscribe) = {
    .name = "subscribe",
    .rank = 80,
    .summary = "copy a recording while it is being made",
    .usage = "SOURCE [-o DEST]..",
    .description = "SOURCE is the unix:PATH or nats://HOST/SUBJECT that a recorder has as its -o, "
                   "or - for standard input. The copy is a whole recording from the moment of "
                   "joining, and ends when the recorder does, or on Ctrl-C.",
    .examples = "unspool subscribe unix:/tmp/live -o copy.spool\n"
                "unspool subscribe unix:/tmp/live --streams probes --duration 5 -o - | unspool "
                "script -\n"
                "unspool subscribe nats://broker/profiles --since 10m --until now -o fleet.spool\n",
    .groups =
        (const struct option_group[]){
            {"Source", source_option_specs, offsetof(struct subscribe_arguments, source)},
            {"Length", subscribe_specs, 0},
            OUTPUT_OPTION_GROUPS(struct subscribe_arguments, outputs),
            {0},
        },
    .arguments_size = sizeof(struct subscribe_arguments),
    .run = run_subscribe,
};
