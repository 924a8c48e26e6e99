/* Keeps a source's latest chunks in memory for snapshots, and passes all chunks on. */
#pragma once

#include "base/vector.h"
#include "spool/chunk.h"

struct history;

/* `next` may be NULL. With a `limit` of 0 nothing is kept. */
MUST_USE struct history *history_new(size_t limit, struct chunk_sink *next);
void history_free(struct history *history);

struct chunk_sink *history_sink(struct history *history);

/*
 * Chunks are dropped a generation at a time, and no segment may span two. So: ask for a cut, flush
 * the writer and the source, and cut. With `drops_all` the history starts afresh.
 */
bool history_is_due_for_cut(struct history *history);
void history_ask_for_cut(struct history *history);
void history_cut(struct history *history, bool drops_all);

typedef VECTOR(struct chunk *) chunk_list;
void chunk_list_free(chunk_list *chunks);

/* Both append. A gap note stands for the samples that were dropped for lack of room. */
MUST_USE struct usp_error *history_copy_samples(struct history *history, chunk_list *chunks);
MUST_USE struct usp_error *history_copy_definitions(struct history *history, chunk_list *chunks);
