#include "stream/feed.h"

struct usp_error *feed_join(struct feed *feed, struct hub_core *core)
{
    *feed = (struct feed){.core = core, .kinds = ALL_KINDS, .joined = hub_core_restart(core)};
    return hub_core_replay(core, core->definitions.count, &feed->queue);
}

struct usp_error *feed_offer(struct feed *feed, struct delivery delivery)
{
    unsigned kind = delivery.chunk->header.kind;
    uint64_t limit = feed->core->options.backlog_size;
    if (delivery.birth < feed->joined || !(feed->kinds & kind_bit(kind)))
        return NULL;
    feed->is_behind |= feed->queue.size >= limit;
    /* Notes and tracking records are few and explain the rest, so they get more room. */
    bool has_spare_room =
        (kind == CHUNK_NOTES || kind == CHUNK_TRACKING) && feed->queue.size / 2 < limit;
    if (chunk_is_definition(kind) || has_spare_room ||
        (!feed->is_behind && delivery.birth >= feed->resumed))
        return backlog_push(&feed->queue, (struct backlog_entry){.delivery = delivery});
    return gaps_add_chunk(&feed->gaps, delivery.chunk);
}

struct usp_error *feed_catch_up(struct feed *feed)
{
    if (feed->is_behind && feed->queue.size <= feed->core->options.backlog_size / 2) {
        feed->is_behind = false;
        feed->resumed = hub_core_restart(feed->core);
    }
    return feed->is_behind ? NULL : gaps_report(&feed->gaps, &feed->queue);
}

struct usp_error *feed_take(struct feed *feed, struct chunk **chunk)
{
    TRY(feed_catch_up(feed));
    *chunk = feed->queue.first ? backlog_pop(&feed->queue).delivery.chunk : NULL;
    return NULL;
}

struct usp_error *feed_shed(struct feed *feed)
{
    CLEANUP(backlog_free) struct backlog waiting = feed->queue;
    feed->queue = (struct backlog){0};
    feed->is_behind = true;
    while (waiting.first) {
        AUTO(chunk) *chunk = backlog_pop(&waiting).delivery.chunk;
        bool is_kept = chunk_is_definition(chunk->header.kind) || chunk->header.kind == CHUNK_NOTES;
        TRY(is_kept ? backlog_push_chunk(&feed->queue, chunk) : gaps_add_chunk(&feed->gaps, chunk));
    }
    return NULL;
}

void feed_free(struct feed *feed)
{
    backlog_free(&feed->queue);
    gaps_free(&feed->gaps);
}
