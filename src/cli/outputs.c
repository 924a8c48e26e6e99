#include "cli/outputs.h"

#include "base/quantity.h"
#include "base/text.h"
#include "cli/messages.h"
#include "stream/address.h"

/* "10M" is a size and "10m" a time, so the unit is required and its case matters. */
static struct usp_error *set_rotation(void *field, const char *text)
{
    struct hub_options *options = field;
    const char *unit = text + strspn(text, "0123456789.");
    bool is_time = *unit && (!strcmp(unit, "m") || !strcmp(unit, "h") || ends_with(unit, "s"));
    uint64_t *limit = is_time ? &options->rotate_time : &options->rotate_size;
    if (!*unit ||
        error_discard(is_time ? parse_duration(text, 1, limit) : parse_size(text, limit)) ||
        !*limit)
        return error_new(USP_ERROR_USAGE,
                         "'%s' is neither a size such as 100M nor a time such as 30s, 10m or 1h",
                         text);
    return NULL;
}

static struct usp_error *refuse_zero(const uint64_t *value)
{
    return *value ? NULL : error_new(USP_ERROR_USAGE, "it must be more than 0");
}

static struct usp_error *set_keep(void *field, const char *text)
{
    TRY(set_count(field, text));
    return refuse_zero(field);
}

static struct usp_error *set_window(void *field, const char *text)
{
    TRY(set_seconds(field, text));
    return refuse_zero(field);
}

static struct usp_error *set_backlog(void *field, const char *text)
{
    TRY(set_size(field, text));
    return refuse_zero(field);
}

#define FIELD(name) offsetof(struct output_options, name)
const struct option_spec output_option_specs[] = {
    {'o', "output", "DEST", "a file, -, unix:PATH or nats://HOST/SUBJECT; may be repeated",
     add_word, FIELD(destinations)},
    {0, "rotate", "SIZE|TIME", "start a new file after, say, 100M or 10m", set_rotation,
     FIELD(hub)},
    {0, "keep", "N", "keep only the newest N rotated files or dumps", set_keep, FIELD(hub.keep)},
    {0, "flight-recorder", "SECONDS",
     "hold the latest in memory; write it on SIGUSR2 and at the end", set_window,
     FIELD(hub.flight_time)},
    {0, "backlog", "SIZE", "how far one destination may fall behind the others (default 16M)",
     set_backlog, FIELD(hub.backlog_size)},
    {0, "publish-as", "NAME", "the host in NATS subjects (default: this machine's name)", set_text,
     FIELD(hub.host)},
    {0},
};
#undef FIELD

#define FIELD(name) offsetof(struct nats_access, name)
const struct option_spec nats_option_specs[] = {
    {0, "nats-creds", "FILE", "log in with a credentials file", set_text, FIELD(credentials)},
    {0, "nats-tls", NULL, "insist on TLS", set_flag, FIELD(tls)},
    {0, "nats-ca", "FILE", "trust the certificates in this file; implies TLS", set_text,
     FIELD(authority)},
    {0, "nats-cert", "FILE", "the client's certificate; implies TLS", set_text, FIELD(certificate)},
    {0, "nats-key", "FILE", "its private key, if that is a file of its own", set_text, FIELD(key)},
    {0},
};

bool outputs_use_stdout(const struct output_options *options)
{
    vector_each(destination, &options->destinations)
        if (descriptor_named_by(*destination) == STDOUT_FILENO)
            return true;
    return false;
}

static bool names_a_file(const char *destination)
{
    return descriptor_named_by(destination) < 0 && !starts_with(destination, UNIX_PREFIX) &&
           !starts_with(destination, NATS_PREFIX);
}

struct usp_error *outputs_open(const struct output_options *options, const char *fallback,
                               struct hub **hub)
{
    const char *const *destinations = options->destinations.items;
    size_t count = options->destinations.count;
    if (!count && fallback) {
        destinations = &fallback;
        count = 1;
    }
    struct hub_options hub_options = options->hub;
    hub_options.observer = &terminal_observer;
    bool has_file = false;
    for (size_t i = 0; i < count; i++)
        has_file |= names_a_file(destinations[i]);
    if (!has_file &&
        (hub_options.rotate_size || hub_options.rotate_time || hub_options.flight_time))
        return error_new(USP_ERROR_USAGE, "%s applies to files; add -o FILE",
                         hub_options.flight_time ? "--flight-recorder" : "--rotate");
    AUTO(hub) *opened = NULL;
    TRY(hub_new(&hub_options, &opened));
    for (size_t i = 0; i < count; i++)
        TRY(hub_prepare(opened, destinations[i]));
    *hub = TAKE(opened);
    return NULL;
}

struct usp_error *outputs_describe(struct hub *hub, struct buffer *out)
{
    CLEANUP(hub_status_free) struct hub_status status = {0};
    TRY(hub_get_status(hub, &status));
    buffer_printf(out, "%s samples, %s", format_count(status.samples).text,
                  format_size(status.size).text);
    vector_each(destination, &status.destinations) {
        buffer_printf(out, ", %s%s", destination == status.destinations.items ? "in " : "",
                      strcmp(destination->name, "-") ? destination->name : "standard output");
        if (destination->files > 1)
            buffer_printf(out, " (%s files)", format_count(destination->files).text);
    }
    return buffer_check(out);
}
