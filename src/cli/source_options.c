#include "cli/source_options.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/stand_in.h"
#include "spool/recording.h"
#include "stream/address.h"

/* Enough for a recorder that was started just before. */
#define DEFAULT_WAIT_TIME (2 * NS_PER_SECOND)

static struct usp_error *add_streams(void *field, const char *text)
{
    kind_set kinds;
    TRY(parse_kinds(text, &kinds));
    *(kind_set *)field |= kinds;
    return NULL;
}

static struct usp_error *set_wait_time(void *field, const char *text)
{
    struct source_options *options = field;
    options->has_wait_time = true;
    return set_seconds(&options->subscription.wait_time, text);
}

/* Seconds since 1970, or -1. */
static time_t parse_date(const char *text)
{
    static const char *const formats[] = {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F"};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        struct tm date = {.tm_isdst = -1};
        const char *rest = strptime(text, formats[i], &date);
        if (rest && !*rest)
            return mktime(&date);
        rest = rest ? strptime(rest, "%z", &date) : NULL;
        if (rest && !*rest) {
            long zone_offset = date.tm_gmtoff;
            return timegm(&date) - zone_offset;
        }
    }
    return -1;
}

static struct usp_error *set_since(void *field, const char *text)
{
    uint64_t *since = field;
    uint64_t now = clock_read(CLOCK_REALTIME), ago = now;
    time_t date = parse_date(text);
    if (date > (time_t)(now / NS_PER_SECOND))
        return error_new(USP_ERROR_USAGE, "%s has not come yet", text);
    if (date >= 0)
        ago = now - date * NS_PER_SECOND;
    else if (strcmp(text, "all") != 0 && error_discard(parse_duration(text, NS_PER_SECOND, &ago)))
        return error_new(USP_ERROR_USAGE,
                         "'%s' is not all, an age such as 10m, or a time such as 2025-03-01T14:30",
                         text);
    *since = ago < now ? now - ago : 1;
    return NULL;
}

static struct usp_error *set_until(void *field, const char *text)
{
    static const char *const choices[] = {
        [UNTIL_ENDED] = "ended", [UNTIL_NOW] = "now", [UNTIL_STOPPED] = "stopped", NULL};
    int index;
    TRY(parse_choice(text, choices, &index));
    *(enum subscription_end *)field = index;
    return NULL;
}

#define FIELD(name) offsetof(struct source_options, name)
const struct option_spec source_option_specs[] = {
    {0, "streams", "LIST", "only these: samples, probes, off-cpu, aux, tracking, carried",
     add_streams, FIELD(subscription.kinds)},
    {0, "wait", "SECONDS", "how long to wait for a socket to appear (default 2)", set_wait_time, 0},
    {0, "from", "HOST", "NATS: follow only this host; may be repeated", add_word, FIELD(hosts)},
    {0, "since", "TIME", "NATS: start in the past: all, 10m, or 2025-03-01T14:30", set_since,
     FIELD(subscription.since)},
    {0, "until", "WHEN", "NATS: ended (all recorders have; the default), now, or stopped",
     set_until, FIELD(subscription.until)},
    {0},
};

struct usp_error *source_open(const char *source, const struct source_options *options,
                              const struct nats_access *nats, struct subscription **subscription)
{
    struct subscription_options complete = options->subscription;
    complete.hosts = options->hosts.items;
    complete.host_count = options->hosts.count;
    complete.nats = *nats;
    complete.observer = &terminal_observer;
    if (!options->has_wait_time)
        complete.wait_time = DEFAULT_WAIT_TIME;
    CLEANUP(stand_in_close) struct stand_in stand_in = NO_STAND_IN;
    /* A pipe is followed as it comes, and an import would wait for its end. */
    if (strcmp(source, "-") != 0)
        TRY(stand_in_for(&stand_in, &(struct symbol_options){0}, &source));
    return subscription_open(source, &complete, subscription);
}

bool source_report_damage(const char *source, const struct subscription *subscription)
{
    if (!damage_found(&subscription->damage))
        return false;
    CLEANUP(buffer_free) struct buffer text = {0};
    damage_describe(&subscription->damage, &text);
    AUTO_FREE char *name = address_without_secrets(source);
    say("%s: %s", name ? name : "the source", buffer_text(&text));
    return true;
}
