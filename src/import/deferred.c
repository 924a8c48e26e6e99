#include "import/deferred.h"

#define GENERATION_SIZE (16u << 20)

/* A chain's addresses, or a stored sample. */
struct deferred_piece {
    struct deferred_piece *next;
    size_t size;
    uint8_t bytes[];
};

static void generation_free(struct deferred_generation *generation)
{
    map_free(&generation->chains);
    map_free(&generation->waiting);
    arena_free(&generation->storage);
}

void deferred_chains_free(struct deferred_chains *chains)
{
    generation_free(&chains->young);
    generation_free(&chains->old);
    buffer_free(&chains->scratch);
}

static uint64_t key_of(int32_t tid, uint64_t cookie)
{
    return cookie ^ hash_u64((uint32_t)tid);
}

/* `addresses` is NULL for a chain that never came. */
static struct usp_error *finish_waiting(struct deferred_chains *chains,
                                        const struct deferred_piece *piece,
                                        const struct words *addresses)
{
    for (; piece; piece = piece->next) {
        struct cursor stored = cursor_over(piece->bytes, piece->size);
        struct raw_sample sample;
        raw_sample_load(&stored, &sample);
        sample.lacks_user_chain = !addresses;
        if (addresses)
            sample.deferred_chain = *addresses;
        TRY(chains->take(chains->context, &sample));
    }
    return NULL;
}

struct usp_error *deferred_age(struct deferred_chains *chains)
{
    CLEANUP(generation_free) struct deferred_generation oldest = chains->old;
    chains->old = chains->young;
    chains->young = (struct deferred_generation){0};
    map_each(entry, &oldest.waiting)
        TRY(finish_waiting(chains, entry->pointer, NULL));
    return NULL;
}

static struct usp_error *keep(struct deferred_chains *chains, struct map *map, uint64_t key,
                              struct bytes bytes)
{
    struct deferred_piece *piece = arena_alloc(&chains->young.storage, sizeof(*piece) + bytes.size);
    TRY_ALLOC(piece);
    piece->next = map_get_pointer(map, key);
    piece->size = bytes.size;
    memcpy(piece->bytes, bytes.data, bytes.size);
    TRY_ALLOC(map_put_pointer(map, key, piece));
    return chains->young.storage.total > GENERATION_SIZE ? deferred_age(chains) : NULL;
}

struct usp_error *deferred_add_sample(struct deferred_chains *chains,
                                      const struct raw_sample *sample)
{
    size_t count = sample->chain.count;
    if (LIKELY(count < 2 || word_at(sample->chain, count - 2) != CONTEXT_USER_DEFERRED))
        return chains->take(chains->context, sample);
    uint64_t key = key_of(sample->tid, word_at(sample->chain, count - 1));
    struct raw_sample joined = *sample;
    joined.chain.count -= 2;
    const struct deferred_piece *chain =
        map_get_pointer(&chains->young.chains, key) ?: map_get_pointer(&chains->old.chains, key);
    if (chain) {
        joined.deferred_chain = (struct words){chain->bytes, chain->size / sizeof(uint64_t)};
        return chains->take(chains->context, &joined);
    }
    if (!chains->young.waiting.count || joined.moment < chains->young.oldest)
        chains->young.oldest = joined.moment;
    chains->scratch.size = 0;
    raw_sample_store(&chains->scratch, &joined);
    TRY(buffer_check(&chains->scratch));
    return keep(chains, &chains->young.waiting, key, buffer_bytes(&chains->scratch));
}

struct usp_error *deferred_add_chain(struct deferred_chains *chains, int32_t tid, uint64_t cookie,
                                     struct words addresses)
{
    uint64_t key = key_of(tid, cookie);
    struct map *lists[] = {&chains->old.waiting, &chains->young.waiting};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        TRY(finish_waiting(chains, map_get_pointer(lists[i], key), &addresses));
        map_remove(lists[i], key);
    }
    return keep(chains, &chains->young.chains, key,
                (struct bytes){addresses.data, addresses.count * sizeof(uint64_t)});
}

static uint64_t oldest_in(const struct deferred_generation *generation)
{
    return generation->waiting.count ? generation->oldest : UINT64_MAX;
}

uint64_t deferred_oldest_waiting(const struct deferred_chains *chains)
{
    return MIN(oldest_in(&chains->young), oldest_in(&chains->old));
}
