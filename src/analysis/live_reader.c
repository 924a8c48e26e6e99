#include "analysis/live_reader.h"

#include "base/clock.h"
#include "spool/records.h"

/* A recorder sends names by its next flush. */
#define NAMING_TIME (1200 * NS_PER_MS)
#define MAX_UNNAMED_SIZE (16 << 20)

static struct usp_error *count_loss(void *context, const struct note *note)
{
    struct live_reader *reader = context;
    if (note->kind == NOTE_LOSS && note->cause != LOSS_TRACKING)
        reader->lost += note->count;
    return NULL;
}

static struct usp_error *hand_over(struct live_reader *reader, struct chunk *chunk)
{
    if (!reader->recording)
        TRY_ALLOC(reader->recording = recording_new());
    struct chunk_sink *sink = recording_sink(reader->recording);
    return sink->put(sink, chunk);
}

struct usp_error *live_reader_add(struct live_reader *reader, struct chunk *chunk)
{
    unsigned kind = chunk->header.kind;
    if (kind == CHUNK_NOTES)
        error_discard(chunk_visit_records(
            chunk, &(struct record_visitor){.note = count_loss, .context = reader}));
    if (chunk_is_definition(kind))
        return hand_over(reader, chunk);
    if (!chunk_has_samples(kind))
        return NULL;
    TRY(backlog_push(&reader->unnamed,
                     (struct backlog_entry){.delivery.chunk = chunk, .argument = clock_now()}));
    return reader->unnamed.size > MAX_UNNAMED_SIZE ? live_reader_read(reader, true) : NULL;
}

struct usp_error *live_reader_read(struct live_reader *reader, bool is_last)
{
    bool has_news = false;
    for (const struct backlog_entry *first; (first = reader->unnamed.first); has_news = true) {
        if (!is_last && clock_now() - first->argument < NAMING_TIME)
            break;
        AUTO(chunk) *chunk = backlog_pop(&reader->unnamed).delivery.chunk;
        TRY(hand_over(reader, chunk));
    }
    if (!has_news)
        return NULL;
    AUTO(selection) *selection = NULL;
    TRY(selection_new(reader->recording, &reader->filter, NULL, &selection));
    return scan_and_consume(selection, reader->visit, reader->context);
}

void live_reader_free(struct live_reader *reader)
{
    backlog_free(&reader->unnamed);
    recording_free(TAKE(reader->recording));
}
