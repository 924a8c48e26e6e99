#include "symbols/sent_symbols.h"

#include <string.h>
#include <xxhash.h>

/* Forgetting only makes the sink hear of some functions twice. */
#define MAX_REMEMBERED (1 << 19)

static struct usp_error *remember(struct sent_symbols *sent, const uint64_t place[3],
                                  const char *text, bool *is_new)
{
    if (sent->hashes.count >= MAX_REMEMBERED)
        map_clear(&sent->hashes);
    uint64_t seed = XXH3_64bits(place, 3 * sizeof(*place));
    TRY_ALLOC(map_insert(&sent->hashes, XXH3_64bits_withSeed(text, strlen(text), seed), is_new));
    return NULL;
}

struct usp_error *send_function(struct sent_symbols *sent, const struct function_symbol *function)
{
    bool is_new;
    TRY(remember(sent, (uint64_t[]){function->binary, function->start, function->size},
                 function->name ?: "", &is_new));
    return is_new ? sent->sink.function(sent->sink.context, function) : NULL;
}

struct usp_error *send_provenance(struct sent_symbols *sent, uint32_t binary, const char *text)
{
    bool is_new;
    TRY(remember(sent, (uint64_t[]){binary, 0, 0}, text, &is_new));
    return is_new ? sent->sink.provenance(sent->sink.context, binary, text) : NULL;
}

void sent_symbols_free(struct sent_symbols *sent)
{
    map_free(&sent->hashes);
}
