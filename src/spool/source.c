#include "spool/source.h"

#include <sys/random.h>

#include "base/clock.h"
#include "base/thread.h"
#include "spool/record_codec.h"
#include "spool/symbol_codec.h"

#define FULL_BATCH_SIZE (512u << 10)
/* A first writer counts its segments from 0; whoever adds to its work stays above this. */
#define FOREIGN_SEGMENTS (1u << 31)

struct spool_source {
    struct chunk_sink *sink;
    uint64_t id;
    atomic_bool holds_catalog;
    pthread_mutex_t mutex; /* for all below */
    uint32_t next_segment;
    struct map sample_kinds; /* of chunk, by event id */
    struct sealer sealer;
    struct record_batch batches[CHUNK_AUX + 1]; /* by kind of chunk */
    struct symbol_batch symbols;
};

static uint64_t random_number(void)
{
    uint64_t number;
    if (getrandom(&number, sizeof(number), GRND_NONBLOCK) != sizeof(number))
        number = hash_u64(clock_read(CLOCK_REALTIME)) ^ hash_u64(clock_now() + getpid());
    return number;
}

static uint32_t foreign_segment(void)
{
    return FOREIGN_SEGMENTS + random_number() % (FOREIGN_SEGMENTS / 2);
}

struct usp_error *spool_source_resume(struct chunk_sink *sink, int level, uint64_t id,
                                      struct spool_source **source)
{
    TRY_ALLOC(*source = malloc(sizeof(**source)));
    **source = (struct spool_source){.sink = sink,
                                     .id = id,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .next_segment = foreign_segment(),
                                     .sealer = {.level = level}};
    return NULL;
}

struct usp_error *spool_source_new(struct chunk_sink *sink, int level, struct spool_source **source)
{
    /* No source is 0, the id in end chunks. */
    TRY(spool_source_resume(sink, level, random_number() | 1, source));
    (*source)->next_segment = 0;
    return NULL;
}

void spool_source_free(struct spool_source *source)
{
    if (!source)
        return;
    for (size_t kind = 0; kind < ARRAY_SIZE(source->batches); kind++)
        batch_free(&source->batches[kind]);
    symbol_batch_free(&source->symbols);
    sealer_free(&source->sealer);
    map_free(&source->sample_kinds);
    pthread_mutex_destroy(&source->mutex);
    free(source);
}

static struct usp_error *send_batch(struct spool_source *source, enum chunk_kind kind)
{
    if (!(kind == CHUNK_SYMBOLS ? source->symbols.count : source->batches[kind].count))
        return NULL;
    if (kind != CHUNK_CATALOG)
        TRY(send_batch(source, CHUNK_CATALOG));
    struct chunk_header header = {.kind = kind,
                                  .ends_segment = true,
                                  .source = source->id,
                                  .segment = source->next_segment++};
    AUTO(chunk) *chunk = NULL;
    TRY(kind == CHUNK_SYMBOLS
            ? symbol_batch_seal(&source->symbols, &source->sealer, header, &chunk)
            : batch_seal(&source->batches[kind], &source->sealer, header, &chunk));
    TRY(source->sink->put(source->sink, chunk));
    if (kind == CHUNK_CATALOG)
        source->holds_catalog = false;
    return NULL;
}

static struct usp_error *after_adding(struct spool_source *source, enum chunk_kind kind)
{
    const struct buffer *column = &source->batches[kind].column;
    if (kind == CHUNK_CATALOG)
        source->holds_catalog = true;
    TRY(buffer_check(column));
    size_t size = kind == CHUNK_SYMBOLS ? source->symbols.size : column->size;
    return size >= FULL_BATCH_SIZE ? send_batch(source, kind) : NULL;
}

struct usp_error *spool_source_flush(struct spool_source *source)
{
    HOLD(&source->mutex);
    for (enum chunk_kind kind = CHUNK_CATALOG; kind <= CHUNK_AUX; kind++)
        TRY(send_batch(source, kind));
    return NULL;
}

struct usp_error *spool_set_property(struct spool_source *source, const char *key,
                                     const char *value)
{
    HOLD(&source->mutex);
    batch_add_property(&source->batches[CHUNK_CATALOG], key, value);
    return after_adding(source, CHUNK_CATALOG);
}

static enum chunk_kind stream_of(enum event_kind kind)
{
    if (kind == EVENT_TRACEPOINT || kind == EVENT_PROBE)
        return CHUNK_PROBES;
    return kind == EVENT_OFF_CPU ? CHUNK_OFF_CPU : CHUNK_SAMPLES;
}

struct usp_error *spool_define_event(struct spool_source *source, const struct event_info *event)
{
    if (event->id >= MAX_EVENTS)
        return error_new(USP_ERROR_LIMIT, "a recording holds at most %d events; use fewer",
                         MAX_EVENTS);
    HOLD(&source->mutex);
    TRY_ALLOC(map_put(&source->sample_kinds, event->id, stream_of(event->kind)));
    batch_add_event(&source->batches[CHUNK_CATALOG], event);
    return after_adding(source, CHUNK_CATALOG);
}

struct usp_error *spool_define_binary(struct spool_source *source, const struct binary_info *binary)
{
    if (binary->id == BINARY_UNKNOWN || binary->build_id.size > BUILD_ID_MAX_SIZE)
        return error_new(USP_ERROR_USAGE,
                         "a binary needs an id above 0 and a build ID of at most %d bytes",
                         BUILD_ID_MAX_SIZE);
    HOLD(&source->mutex);
    batch_add_binary(&source->batches[CHUNK_CATALOG], binary);
    return after_adding(source, CHUNK_CATALOG);
}

static struct usp_error *add_function(void *context, const struct function_symbol *function)
{
    struct spool_source *source = context;
    HOLD(&source->mutex);
    TRY(symbol_batch_add_function(&source->symbols, function));
    return after_adding(source, CHUNK_SYMBOLS);
}

static struct usp_error *add_chain(void *context, const struct source_chain *chain)
{
    struct spool_source *source = context;
    HOLD(&source->mutex);
    TRY(symbol_batch_add_chain(&source->symbols, chain));
    return after_adding(source, CHUNK_SYMBOLS);
}

static struct usp_error *add_provenance(void *context, uint32_t binary, const char *text)
{
    struct spool_source *source = context;
    HOLD(&source->mutex);
    TRY(symbol_batch_add_provenance(&source->symbols, binary, text));
    return after_adding(source, CHUNK_SYMBOLS);
}

struct symbol_sink spool_symbol_sink(struct spool_source *source)
{
    return (struct symbol_sink){add_function, add_chain, add_provenance, source};
}

struct usp_error *spool_add_tracking(struct spool_source *source, const struct tracking *record)
{
    HOLD(&source->mutex);
    batch_add_tracking(&source->batches[CHUNK_TRACKING], record);
    return after_adding(source, CHUNK_TRACKING);
}

struct usp_error *spool_add_note(struct spool_source *source, const struct note *note)
{
    HOLD(&source->mutex);
    batch_add_note(&source->batches[CHUNK_NOTES], note);
    return after_adding(source, CHUNK_NOTES);
}

struct usp_error *spool_add_carried(struct spool_source *source, const struct carried *carried)
{
    if (carried->bytes.size > CHUNK_MAX_PAYLOAD - 2 * FULL_BATCH_SIZE)
        return error_new(USP_ERROR_LIMIT, "a record of %zu bytes does not fit a chunk of %u MiB",
                         carried->bytes.size, CHUNK_MAX_PAYLOAD >> 20);
    enum chunk_kind kind = carried->kind == CARRIED_AUX ? CHUNK_AUX : CHUNK_CARRIED;
    HOLD(&source->mutex);
    batch_add_carried(&source->batches[kind], carried);
    return after_adding(source, kind);
}

struct usp_error *spool_note_chunk(uint64_t source, const struct note *note, struct chunk **chunk)
{
    struct chunk_header header = {
        .kind = CHUNK_NOTES, .ends_segment = true, .source = source, .segment = foreign_segment()};
    CLEANUP(sealer_free) struct sealer sealer = {0};
    struct record_batch batch = {0};
    batch_add_note(&batch, note);
    return batch_seal(&batch, &sealer, header, chunk);
}

struct chunk_sink *source_sink(const struct spool_source *source)
{
    return source->sink;
}

int source_level(const struct spool_source *source)
{
    return source->sealer.level;
}

struct usp_error *source_begin_segment(struct spool_source *source, uint32_t event,
                                       struct chunk_header *header)
{
    HOLD(&source->mutex);
    uint8_t kind = map_get(&source->sample_kinds, event);
    if (!kind)
        return error_new(USP_ERROR_USAGE, "a sample is of event %u, which is not defined", event);
    *header = (struct chunk_header){
        .kind = kind, .event = event, .source = source->id, .segment = source->next_segment++};
    return NULL;
}

struct usp_error *source_send_samples(struct spool_source *source, struct chunk *chunk)
{
    if (source->holds_catalog) {
        HOLD(&source->mutex);
        TRY(send_batch(source, CHUNK_CATALOG));
    }
    return source->sink->put(source->sink, chunk);
}
