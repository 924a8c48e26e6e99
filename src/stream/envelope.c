#include "stream/envelope.h"

#include <inttypes.h>

#include "base/quantity.h"

static const struct {
    const char *key;
    size_t offset;
} fields[] = {
    {"publisher", offsetof(struct envelope, publisher)},
    {"number", offsetof(struct envelope, number)},
    {"start", offsetof(struct envelope, start)},
    {"offset", offsetof(struct envelope, offset)},
    {"total", offsetof(struct envelope, total)},
    {"end", offsetof(struct envelope, is_end)},
};

static void put_field(struct buffer *out, const char *key, uint64_t value)
{
    if (value)
        buffer_printf(out, " %s=%" PRIu64, key, value);
}

void envelope_put(struct buffer *out, const struct envelope *envelope)
{
    buffer_printf(out, "version=%d", ENVELOPE_VERSION);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        put_field(out, fields[i].key,
                  *(const uint64_t *)((const char *)envelope + fields[i].offset));
    for (unsigned kind = CHUNK_CATALOG; kind < CHUNK_END; kind++)
        put_field(out, chunk_kind_name(kind), envelope->before[kind]);
}

static uint64_t *field_named(struct envelope *envelope, const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!strcmp(fields[i].key, key))
            return (uint64_t *)((char *)envelope + fields[i].offset);
    for (unsigned kind = CHUNK_CATALOG; kind < CHUNK_END; kind++)
        if (!strcmp(chunk_kind_name(kind), key))
            return &envelope->before[kind];
    return NULL;
}

struct usp_error *envelope_parse(const char *text, struct envelope *envelope)
{
    AUTO_FREE char *copy = strdup(text);
    TRY_ALLOC(copy);
    *envelope = (struct envelope){0};
    uint64_t version = 0;
    bool is_sound = true;
    char *rest = copy;
    for (char *value; (value = strtok_r(rest, " ", &rest));) {
        const char *key = strsep(&value, "=");
        uint64_t *field = strcmp(key, "version") ? field_named(envelope, key) : &version;
        if (field && (!value || error_discard(parse_count(value, field))))
            is_sound = false;
    }
    if (version > ENVELOPE_VERSION)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "it has version %" PRIu64 " of the protocol; install a newer unspool",
                         version);
    if (!is_sound || !version || !envelope->number || envelope->total > MAX_PARCEL_SIZE ||
        envelope->offset > envelope->total)
        return error_new(USP_ERROR_FORMAT, "it is not part of a recording");
    return NULL;
}
