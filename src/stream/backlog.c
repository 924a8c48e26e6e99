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
    while (backlog->first)
        chunk_release(backlog_pop(backlog).delivery.chunk);
}

struct usp_error *gaps_add(struct gaps *gaps, const struct chunk_header *like, uint32_t event,
                           uint64_t count)
{
    enum loss_cause cause = like->kind == CHUNK_TRACKING ? LOSS_TRACKING
                            : gaps->blames_disk          ? LOSS_QUEUE_FULL
                                                         : LOSS_GAP;
    gaps->samples += chunk_has_samples(like->kind) ? count : 0;
    vector_each(known, &gaps->unreported) {
        if (known->source == like->source && known->note.event == event &&
            known->note.cause == cause) {
            known->note.count += count;
            return NULL;
        }
    }
    struct note note = {NOTE_LOSS, like->first_time, event, CPU_UNKNOWN, cause, count};
    TRY_ALLOC(!count || vector_push(&gaps->unreported, (struct gap){like->source, note}));
    return NULL;
}

struct usp_error *gaps_add_chunk(struct gaps *gaps, const struct chunk *chunk)
{
    const struct chunk_header *header = &chunk->header;
    return gaps_add(gaps, header, chunk_has_samples(header->kind) ? header->event : NOTE_ANY_EVENT,
                    header->count);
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
