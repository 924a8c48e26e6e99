#include "stream/kinds.h"

static struct usp_error *parse_kind(const char *name, size_t length, kind_set *kinds)
{
    for (unsigned kind = CHUNK_CATALOG; kind < CHUNK_END; kind++) {
        if (strlen(chunk_kind_name(kind)) == length &&
            !strncasecmp(chunk_kind_name(kind), name, length)) {
            *kinds |= kind_bit(kind);
            return NULL;
        }
    }
    return error_new(USP_ERROR_USAGE,
                     "there is no stream '%.*s'; choose from samples, probes, off-cpu, aux, "
                     "tracking and carried",
                     (int)length, name);
}

struct usp_error *parse_kinds(const char *names, kind_set *kinds)
{
    *kinds = kind_bit(CHUNK_CATALOG) | kind_bit(CHUNK_SYMBOLS) | kind_bit(CHUNK_NOTES);
    do {
        size_t length = strcspn(names, ",");
        TRY(parse_kind(names, length, kinds));
        names += length;
    } while (*names++);
    return NULL;
}

void put_kinds(struct buffer *out, kind_set kinds)
{
    const char *separator = "";
    for (unsigned kind = CHUNK_CATALOG; kind < CHUNK_END; kind++) {
        if (kinds & kind_bit(kind)) {
            buffer_printf(out, "%s%s", separator, chunk_kind_name(kind));
            separator = ",";
        }
    }
}
