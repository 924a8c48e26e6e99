#include "stream/backlog.h"

#include "model/sample.h"
#include "spool/writer.h"

static size_t memory_of(const struct chunk *chunk)
{
    if (!chunk || chunk_is_definition(chunk->header.kind))
        return 0;
    return sizeof(struct backlog_entry) + sizeof(*chunk) + chunk->size;
}

struct usp_error *backlog_push(struct backlog *backlog, struct backlog_entry entry)
{
    struct backlog_entry *added = malloc(sizeof(*added));
    TRY_ALLOC(added);
    *added = entry;
    added->next = NULL;
    if (entry.delivery.chunk)
        chunk_retain(entry.delivery.chunk);
    *(backlog->first ? &backlog->last->next : &backlog->first) = added;
    backlog->last = added;
    backlog->size += memory_of(entry.delivery.chunk);
    return NULL;
}

struct usp_error *backlog_push_chunk(struct backlog *backlog, struct chunk *chunk)
{
    return backlog_push(backlog, (struct backlog_entry){.delivery.chunk = chunk});
}

struct backlog_entry backlog_pop(struct backlog *backlog)
{
    AUTO_FREE struct backlog_entry *first = backlog->first;
    backlog->first = first->next;
    backlog->size -= memory_of(first->delivery.chunk);
    return *first;
}

void backlog_free(struct backlog *backlog)
{
    while (backlog->first) {
        struct chunk *chunk = backlog_pop(backlog).delivery.chunk;
        if (chunk)
            chunk_release(chunk);
    }
}

struct usp_error *gaps_add(struct gaps *gaps, struct gap gap)
{
    vector_each(known, &gaps->unreported) {
        if (known->source == gap.source && known->note.event == gap.note.event &&
            known->note.cause == gap.note.cause) {
            known->note.count += gap.note.count;
            return NULL;
        }
    }
    gap.note.kind = NOTE_LOSS;
    gap.note.cpu = CPU_UNKNOWN;
    TRY_ALLOC(vector_push(&gaps->unreported, gap));
    return NULL;
}

struct usp_error *gaps_add_chunk(struct gaps *gaps, const struct chunk *chunk)
{
    const struct chunk_header *header = &chunk->header;
    bool has_samples = chunk_has_samples(header->kind);
    if (has_samples)
        gaps->samples += header->count;
    struct note note = {
        .time = header->first_time,
        .event = has_samples ? header->event : NOTE_ANY_EVENT,
        .cause = header->kind == CHUNK_TRACKING ? LOSS_TRACKING : LOSS_GAP,
        .count = header->count,
    };
    return gaps_add(gaps, (struct gap){header->source, note});
}

struct usp_error *gaps_report(struct gaps *gaps, struct backlog *backlog)
{
    for (; gaps->unreported.count; gaps->unreported.count--) {
        const struct gap *gap = vector_last(&gaps->unreported);
        AUTO(chunk) *chunk = NULL;
        TRY(spool_note_chunk(gap->source, &gap->note, &chunk));
        TRY(backlog_push_chunk(backlog, chunk));
    }
    return NULL;
}

void gaps_free(struct gaps *gaps)
{
    vector_free(&gaps->unreported);
}
