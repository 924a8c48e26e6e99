/*
 * Writes a made-up recording through a hub, one step for each line of standard input, and answers
 * each with a line on standard error. Arguments are KEY=VALUE options and then destinations.
 * Samples have the times 1, 2, 3.. and, as in a recorder, their names come late.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "model/properties.h"
#include "spool/writer.h"
#include "stream/hub.h"

#define SAMPLES_PER_FUNCTION 100
#define FUNCTION_SIZE 16

struct producer {
    struct hub *hub;
    struct spool_source *source;
    struct spool_writer *writers[2];
    uint64_t sample_count, named_count;
};

static struct usp_error *write_samples(struct producer *producer, uint32_t event, uint64_t count)
{
    while (count--) {
        uint64_t number = producer->sample_count++;
        struct frame frame = {number / SAMPLES_PER_FUNCTION * FUNCTION_SIZE, 1, false};
        struct sample sample = {
            .event = event,
            .time = number + 1,
            .period = (number * number * 0x9e3779b97f4a7c15 >> 24) + 1, /* does not compress */
            .thread = {1, 1, "made-up", "made-up"},
            .depth = 1,
            .frames = &frame,
        };
        TRY(spool_write_sample(producer->writers[number % 2], &sample));
    }
    return NULL;
}

static struct usp_error *flush_writers(struct producer *producer)
{
    TRY(spool_writer_flush(producer->writers[0]));
    return spool_writer_flush(producer->writers[1]);
}

static struct usp_error *flush_all(struct producer *producer)
{
    TRY(flush_writers(producer));
    struct symbol_sink sink = spool_symbol_sink(producer->source);
    while (producer->named_count * SAMPLES_PER_FUNCTION < producer->sample_count) {
        char name[32];
        snprintf(name, sizeof(name), "function_%" PRIu64, producer->named_count);
        struct function_symbol function = {1, producer->named_count++ * FUNCTION_SIZE,
                                           FUNCTION_SIZE, name};
        TRY(sink.function(sink.context, &function));
    }
    return spool_source_flush(producer->source);
}

static struct usp_error *settle(struct producer *producer)
{
    uint64_t ticket = hub_unsettled(producer->hub);
    TRY(flush_all(producer));
    if (ticket)
        hub_settle(producer->hub, ticket);
    hub_drain(producer->hub, clock_now() + 60 * NS_PER_SECOND);
    return NULL;
}

static struct usp_error *put_status(struct hub *hub, struct buffer *answer)
{
    CLEANUP(hub_status_free) struct hub_status status = {0};
    TRY(hub_get_status(hub, &status));
    vector_each(each, &status.destinations)
        buffer_printf(answer, "%s %s %" PRIu64 " %" PRIu64 " %" PRIu64 ";", each->name, each->state,
                      each->subscribers, each->backlog, each->missed);
    return NULL;
}

static struct usp_error *dump(struct producer *producer, struct buffer *answer)
{
    AUTO_FREE char *paths = NULL;
    TRY(flush_all(producer));
    TRY(hub_dump(producer->hub, &paths));
    buffer_put_text(answer, paths);
    return NULL;
}

static struct usp_error *take_step(struct producer *producer, const char *verb,
                                   const char *argument, struct buffer *answer)
{
    if (!strcmp(verb, "samples") || !strcmp(verb, "probes"))
        return write_samples(producer, *verb == 'p', strtoull(argument, NULL, 10));
    if (!strcmp(verb, "flush"))
        return flush_writers(producer);
    if (!strcmp(verb, "settle"))
        return settle(producer);
    if (!strcmp(verb, "add"))
        return hub_prepare(producer->hub, argument);
    if (!strcmp(verb, "remove"))
        return hub_prepare_removal(producer->hub, argument);
    if (!strcmp(verb, "commit"))
        return hub_commit(producer->hub);
    if (!strcmp(verb, "rotate"))
        return hub_rotate(producer->hub);
    if (!strcmp(verb, "dump"))
        return dump(producer, answer);
    if (!strcmp(verb, "status"))
        return put_status(producer->hub, answer);
    if (strcmp(verb, "abort") != 0)
        return error_new(USP_ERROR_USAGE, "there is no step %s", verb);
    hub_abort(producer->hub);
    return NULL;
}

static void answer_with(struct usp_error *error, const char *text)
{
    fprintf(stderr, "%s %s\n", error ? "error" : "ok", error ? usp_error_message(error) : text);
    usp_error_free(error);
}

static void print_notice(void *context, const char *message)
{
    (void)context;
    fprintf(stderr, "notice %s\n", message);
}

static struct usp_error *set_option(struct hub_options *options, const char *word)
{
    const char *value = strchr(word, '=') + 1;
    if (starts_with(word, "rotate-size="))
        return parse_size(value, &options->rotate_size);
    if (starts_with(word, "rotate-time="))
        return parse_duration(value, 1, &options->rotate_time);
    if (starts_with(word, "flight="))
        return parse_duration(value, 1, &options->flight_time);
    if (starts_with(word, "backlog="))
        return parse_size(value, &options->backlog_size);
    if (starts_with(word, "keep="))
        return parse_count(value, &options->keep);
    options->host = value;
    return starts_with(word, "host=") ? NULL : error_new(USP_ERROR_USAGE, "no option %s", word);
}

static struct usp_error *start(struct producer *producer, char **words)
{
    static const struct observer observer = {.notice = print_notice};
    struct hub_options options = {.observer = &observer, .host = "made-up"};
    for (; *words && strchr(*words, '='); words++)
        TRY(set_option(&options, *words));
    TRY(hub_new(&options, &producer->hub));
    for (; *words; words++)
        TRY(hub_prepare(producer->hub, *words));
    TRY(spool_source_new(hub_sink(producer->hub), 1, &producer->source));
    TRY(spool_set_property(producer->source, PROPERTY_HOST, options.host));
    TRY(spool_define_event(producer->source, &(struct event_info){0, EVENT_COUNTER, "cycles"}));
    TRY(spool_define_event(producer->source, &(struct event_info){1, EVENT_PROBE, "hit"}));
    TRY(spool_define_binary(producer->source, &(struct binary_info){1, BINARY_FILE, "/made-up"}));
    TRY(spool_source_flush(producer->source));
    for (size_t i = 0; i < ARRAY_SIZE(producer->writers); i++)
        TRY(spool_writer_new(producer->source, (struct frame_listener){0}, &producer->writers[i]));
    return hub_commit(producer->hub);
}

static struct usp_error *produce(struct producer *producer, char **words)
{
    TRY(start(producer, words));
    answer_with(NULL, "");
    for (char line[4096]; fgets(line, sizeof(line), stdin);) {
        CLEANUP(buffer_free) struct buffer answer = {0};
        char *argument = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&argument, " ");
        struct usp_error *error = take_step(producer, line, argument ? argument : "", &answer);
        answer_with(error, buffer_text(&answer));
    }
    TRY(flush_all(producer));
    return hub_close(producer->hub);
}

int main(int argc, char **argv)
{
    (void)argc;
    struct producer producer = {0};
    struct usp_error *error = produce(&producer, argv + 1);
    bool failed = error != NULL;
    spool_writer_free(producer.writers[0]);
    spool_writer_free(producer.writers[1]);
    spool_source_free(producer.source);
    hub_free(producer.hub);
    answer_with(error, "");
    return failed;
}
