/* Encodes the model into chunks. */
#pragma once

#include "model/binary_info.h"
#include "model/carried.h"
#include "model/event.h"
#include "model/note.h"
#include "model/sample.h"
#include "model/symbol.h"
#include "model/tracking.h"
#include "spool/chunk.h"

#define SPOOL_DEFAULT_LEVEL 3

/*
 * Everything of one run but its samples. Any thread may call it. Records are held until a flush,
 * or until they fill a chunk. Definitions reach the sink before the samples that refer to them.
 */
struct spool_source;

/* `level` is zstd's; 0 stores without compression. The sink outlives the source. */
MUST_USE struct usp_error *spool_source_new(struct chunk_sink *sink, int level,
                                            struct spool_source **source);
/* As above, to add definitions or notes to the source with this id in an existing recording. */
MUST_USE struct usp_error *spool_source_resume(struct chunk_sink *sink, int level, uint64_t id,
                                               struct spool_source **source);
/* Does not flush. */
void spool_source_free(struct spool_source *source);
DEFINE_AUTO(spool_source, spool_source_free)

/* A later definition of the same key or id replaces the earlier one. */
MUST_USE struct usp_error *spool_set_property(struct spool_source *source, const char *key,
                                              const char *value);
MUST_USE struct usp_error *spool_define_event(struct spool_source *source,
                                              const struct event_info *event);
MUST_USE struct usp_error *spool_define_binary(struct spool_source *source,
                                               const struct binary_info *binary);
struct symbol_sink spool_symbol_sink(struct spool_source *source);

MUST_USE struct usp_error *spool_add_tracking(struct spool_source *source,
                                              const struct tracking *record);
MUST_USE struct usp_error *spool_add_note(struct spool_source *source, const struct note *note);
/* USP_ERROR_LIMIT for one that comes within a megabyte of CHUNK_MAX_PAYLOAD. */
MUST_USE struct usp_error *spool_add_carried(struct spool_source *source,
                                             const struct carried *carried);
MUST_USE struct usp_error *spool_source_flush(struct spool_source *source);

/* Encodes samples of any of the source's events on one thread; writers share no lock. */
struct spool_writer;

/* Hears of each distinct frame at least once a segment, by the flush of its first sample. */
struct frame_listener {
    struct usp_error *(*frames)(void *context, const struct frame *frames, size_t count);
    void *context;
};

/* `listener.frames` may be NULL. */
MUST_USE struct usp_error *spool_writer_new(struct spool_source *source,
                                            struct frame_listener listener,
                                            struct spool_writer **writer);
/* Does not flush. */
void spool_writer_free(struct spool_writer *writer);
DEFINE_AUTO(spool_writer, spool_writer_free)

/* Samples may come in any order. The event must have been defined. */
MUST_USE struct usp_error *spool_write_sample(struct spool_writer *writer,
                                              const struct sample *sample);
/* Sends what is held to the sink. Segments go on, unless they are full or a restart is wanted. */
MUST_USE struct usp_error *spool_writer_flush(struct spool_writer *writer);

/* A chunk with one note, for one copy of the source with this id: how a gap is recorded. */
MUST_USE struct usp_error *spool_note_chunk(uint64_t source, const struct note *note,
                                            struct chunk **chunk);
