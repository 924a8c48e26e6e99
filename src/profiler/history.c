#include "profiler/history.h"

#include "base/thread.h"
#include "base/vector.h"
#include "spool/writer.h"

struct generation {
    chunk_list chunks;
    size_t size;
};

struct history {
    struct chunk_sink sink, *next;
    size_t limit;
    pthread_mutex_t mutex; /* for all below */
    unsigned restarts_passed_on;
    struct generation definitions, older, newer;
    struct note gap;
    uint64_t source;
};

void chunk_list_free(chunk_list *chunks)
{
    vector_each(chunk, chunks)
        chunk_release(*chunk);
    vector_free(chunks);
}

static void generation_free(struct generation *generation)
{
    chunk_list_free(&generation->chunks);
    generation->size = 0;
}

static struct usp_error *keep(struct history *history, struct chunk *chunk)
{
    HOLD(&history->mutex);
    unsigned restarts = history->next ? history->next->restarts_wanted : 0;
    history->sink.restarts_wanted += restarts - history->restarts_passed_on;
    history->restarts_passed_on = restarts;
    if (!history->limit)
        return NULL;
    struct generation *generation =
        chunk_is_definition(chunk->header.kind) ? &history->definitions : &history->newer;
    TRY_ALLOC(vector_push(&generation->chunks, chunk));
    generation->size += chunk_retain(chunk)->size;
    history->source = chunk->header.source;
    return NULL;
}

static struct usp_error *put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct history *history = CONTAINER_OF(sink, struct history, sink);
    TRY(keep(history, chunk));
    return history->next ? history->next->put(history->next, chunk) : NULL;
}

struct history *history_new(size_t limit, struct chunk_sink *next)
{
    struct history *history = malloc(sizeof(*history));
    if (history)
        *history = (struct history){
            {put},
            next,
            limit,
            PTHREAD_MUTEX_INITIALIZER,
            .gap = {NOTE_LOSS, 0, NOTE_ANY_EVENT, CPU_UNKNOWN, LOSS_GAP},
        };
    return history;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    generation_free(&history->definitions);
    generation_free(&history->older);
    generation_free(&history->newer);
    free(history);
}

struct chunk_sink *history_sink(struct history *history)
{
    return &history->sink;
}

bool history_is_due_for_cut(struct history *history)
{
    HOLD(&history->mutex);
    return history->newer.size > history->limit / 2;
}

void history_ask_for_cut(struct history *history)
{
    history->sink.restarts_wanted++;
}

void history_cut(struct history *history, bool drops_all)
{
    HOLD(&history->mutex);
    vector_each(chunk, &history->older.chunks) {
        const struct chunk_header *header = &(*chunk)->header;
        history->gap.count += chunk_has_samples(header->kind) ? header->count : 0;
        history->gap.time = MAX(history->gap.time, header->last_time);
    }
    generation_free(&history->older);
    history->older = history->newer;
    history->newer = (struct generation){0};
    if (drops_all) {
        generation_free(&history->older);
        history->gap.count = 0;
    }
}

static struct usp_error *copy_generation(const struct generation *generation, chunk_list *chunks)
{
    vector_each(chunk, &generation->chunks) {
        TRY_ALLOC(vector_push(chunks, *chunk));
        chunk_retain(*chunk);
    }
    return NULL;
}

struct usp_error *history_copy_samples(struct history *history, chunk_list *chunks)
{
    HOLD(&history->mutex);
    TRY(copy_generation(&history->older, chunks));
    TRY(copy_generation(&history->newer, chunks));
    if (!history->gap.count)
        return NULL;
    AUTO(chunk) *gap = NULL;
    TRY(spool_note_chunk(history->source, &history->gap, &gap));
    TRY_ALLOC(vector_push(chunks, gap));
    gap = NULL;
    return NULL;
}

struct usp_error *history_copy_definitions(struct history *history, chunk_list *chunks)
{
    HOLD(&history->mutex);
    return copy_generation(&history->definitions, chunks);
}
