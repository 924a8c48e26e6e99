#include "stream/assembler.h"

#include "spool/layout.h"

/* Beyond this many, the publisher that has been silent longest is forgotten. */
#define MAX_PUBLISHERS 4096
#define MAX_HISTORY_SIZE (64 << 20)

struct publisher {
    uint64_t id;
    uint64_t last_number, last_heard;
    uint64_t source, time; /* of its latest chunk */
    bool is_counting;
    uint64_t records[CHUNK_END]; /* by kind: received, or known to be missing */
    struct buffer parcel;
    struct map definitions; /* by identity, as they are repeated */
    bool is_in_history;
    struct backlog history;          /* its sample chunks */
    struct recent_map ended_history; /* the segments among those that have ended */
};

static void forget_publisher(struct assembler *assembler, struct publisher *publisher)
{
    map_remove(&assembler->publishers, publisher->id);
    buffer_free(&publisher->parcel);
    map_free(&publisher->definitions);
    backlog_free(&publisher->history);
    recent_map_free(&publisher->ended_history);
    free(publisher);
}

static struct publisher *longest_silent(const struct assembler *assembler)
{
    struct publisher *found = NULL;
    map_each(entry, &assembler->publishers) {
        struct publisher *publisher = entry->pointer;
        if (!found || publisher->last_heard < found->last_heard)
            found = publisher;
    }
    return found;
}

static struct usp_error *find_publisher(struct assembler *assembler, uint64_t id,
                                        struct publisher **found)
{
    if ((*found = map_get_pointer(&assembler->publishers, id)))
        return NULL;
    if (assembler->publishers.count == MAX_PUBLISHERS)
        forget_publisher(assembler, longest_silent(assembler));
    AUTO_FREE struct publisher *publisher = calloc(1, sizeof(*publisher));
    TRY_ALLOC(publisher && map_put_pointer(&assembler->publishers, id, publisher));
    publisher->id = id;
    *found = TAKE(publisher);
    return NULL;
}

bool assembler_needs_history(struct assembler *assembler, const struct envelope *envelope)
{
    const struct publisher *publisher =
        map_get_pointer(&assembler->publishers, envelope->publisher);
    if (publisher)
        return publisher->is_in_history;
    const uint64_t *has_ended = recent_map_value(&assembler->ended, envelope->publisher);
    return envelope->start && !envelope->is_end && has_ended && !*has_ended;
}

static struct usp_error *pass_samples(struct assembler *assembler, struct chunk *chunk)
{
    uint64_t *expected = recent_map_value(&assembler->segments, segment_key(&chunk->header));
    TRY_ALLOC(expected);
    /* The same chunks can come by two ways, as when a relay publishes them too. */
    if (chunk->header.sequence < *expected)
        return NULL;
    if (chunk->header.sequence > *expected)
        return gaps_add_chunk(&assembler->gaps, chunk);
    ++*expected;
    return backlog_push_chunk(&assembler->ready, chunk);
}

static struct usp_error *hold_history(struct publisher *publisher, struct chunk *chunk)
{
    uint64_t *has_ended = recent_map_value(&publisher->ended_history, segment_key(&chunk->header));
    TRY_ALLOC(has_ended);
    *has_ended = chunk->header.ends_segment;
    while (publisher->history.size > MAX_HISTORY_SIZE)
        chunk_release(backlog_pop(&publisher->history).delivery.chunk);
    return backlog_push_chunk(&publisher->history, chunk);
}

static struct usp_error *leave_history(struct assembler *assembler, struct publisher *publisher)
{
    while (publisher->history.first) {
        AUTO(chunk) *chunk = backlog_pop(&publisher->history).delivery.chunk;
        const uint64_t *has_ended =
            recent_map_value(&publisher->ended_history, segment_key(&chunk->header));
        TRY_ALLOC(has_ended);
        if (!*has_ended)
            TRY(pass_samples(assembler, chunk));
    }
    recent_map_free(&publisher->ended_history);
    publisher->is_in_history = false;
    return NULL;
}

static struct usp_error *take_chunk(struct assembler *assembler, struct publisher *publisher,
                                    struct chunk *chunk)
{
    const struct chunk_header *header = &chunk->header;
    if (header->kind < CHUNK_END)
        publisher->records[header->kind] += header->count;
    publisher->source = header->source;
    publisher->time = MAX(publisher->time, header->last_time);
    if (header->kind == CHUNK_END || !(assembler->kinds & kind_bit(header->kind)))
        return NULL;
    if (chunk_has_samples(header->kind))
        return publisher->is_in_history ? hold_history(publisher, chunk)
                                        : pass_samples(assembler, chunk);
    bool is_wanted = !publisher->is_in_history;
    if (chunk_is_definition(header->kind))
        TRY_ALLOC(map_insert(&publisher->definitions, header_identity(chunk->bytes), &is_wanted));
    return is_wanted ? backlog_push_chunk(&assembler->ready, chunk) : NULL;
}

/* What is damaged is left out here, and counted when the next envelope tells what was sent. */
static struct usp_error *open_parcel(struct assembler *assembler, struct publisher *publisher)
{
    CLEANUP(buffer_free) struct buffer parcel = publisher->parcel;
    publisher->parcel = (struct buffer){0};
    struct stored_header stored;
    for (size_t offset = 0, size; parcel.size - offset >= CHUNK_HEADER_SIZE; offset += size) {
        const uint8_t *bytes = parcel.data + offset;
        if (!header_decode(bytes, &stored))
            break;
        size = CHUNK_HEADER_SIZE + (size_t)stored.header.stored_size;
        if (size > parcel.size - offset || !payload_verifies(&stored, bytes + CHUNK_HEADER_SIZE))
            break;
        AUTO(chunk) *chunk = chunk_copy(&stored.header, bytes);
        TRY_ALLOC(chunk);
        TRY(take_chunk(assembler, publisher, chunk));
    }
    return NULL;
}

static struct usp_error *count_missing(struct assembler *assembler, struct publisher *publisher,
                                       const struct envelope *envelope)
{
    for (unsigned kind = 0; kind < CHUNK_END; kind++) {
        uint64_t sent = envelope->before[kind], received = publisher->records[kind];
        if (publisher->is_counting && !publisher->is_in_history && sent > received &&
            !chunk_is_definition(kind) && (assembler->kinds & kind_bit(kind)))
            TRY(gaps_add(&assembler->gaps,
                         &(struct chunk_header){.kind = kind,
                                                .source = publisher->source,
                                                .first_time = publisher->time},
                         NOTE_ANY_EVENT, sent - received));
        publisher->records[kind] = sent;
    }
    publisher->is_counting = true;
    return NULL;
}

static struct usp_error *add_piece(struct assembler *assembler, struct publisher *publisher,
                                   const struct envelope *envelope, struct bytes body)
{
    if (!envelope->offset || envelope->number != publisher->last_number + 1)
        buffer_free(&publisher->parcel);
    publisher->last_number = envelope->number;
    TRY(count_missing(assembler, publisher, envelope));
    if (envelope->offset != publisher->parcel.size ||
        body.size > envelope->total - envelope->offset)
        return NULL;
    buffer_put(&publisher->parcel, body.data, body.size);
    TRY(buffer_check(&publisher->parcel));
    return publisher->parcel.size == envelope->total ? open_parcel(assembler, publisher) : NULL;
}

struct usp_error *assembler_add(struct assembler *assembler, const struct envelope *envelope,
                                struct bytes body, bool is_history)
{
    uint64_t *has_ended = recent_map_value(&assembler->ended, envelope->publisher);
    TRY_ALLOC(has_ended);
    if (*has_ended)
        return NULL;
    struct publisher *publisher;
    TRY(find_publisher(assembler, envelope->publisher, &publisher));
    publisher->last_heard = ++assembler->message_count;
    if (envelope->number <= publisher->last_number)
        return NULL;
    if (publisher->is_in_history && !is_history)
        TRY(leave_history(assembler, publisher));
    publisher->is_in_history = is_history;
    TRY(add_piece(assembler, publisher, envelope, body));
    if (envelope->is_end) {
        *has_ended = assembler->has_seen_an_end = true;
        forget_publisher(assembler, publisher);
    }
    return gaps_report(&assembler->gaps, &assembler->ready);
}

void assembler_free(struct assembler *assembler)
{
    while (assembler->publishers.count)
        forget_publisher(assembler, map_next(&assembler->publishers, NULL)->pointer);
    map_free(&assembler->publishers);
    backlog_free(&assembler->ready);
    recent_map_free(&assembler->ended);
    recent_map_free(&assembler->segments);
    gaps_free(&assembler->gaps);
}
