/*
 * Any number of files and streams, read as one. Opening reads definitions and notes; samples stay
 * where they are until a segment is decoded. A chunk that was seen before is ignored.
 *
 * Add chunks first, from any thread; then read, from any thread. A live reader takes turns.
 */
#pragma once

#include "base/buffer.h"
#include "model/carried.h"
#include "model/symbol.h"
#include "model/tracking.h"
#include "spool/parser.h"
#include "spool/recorded.h"

struct recording;

MUST_USE struct recording *recording_new(void);
void recording_free(struct recording *recording);
DEFINE_AUTO(recording, recording_free)

/* Damage is no error: see recording_damage. A file that is no recording is USP_ERROR_FORMAT. */
MUST_USE struct usp_error *recording_add_file(struct recording *recording, const char *path);
/* Reads a file or pipe to its end. `start` was already read from it. The caller keeps `fd`. */
MUST_USE struct usp_error *recording_add_fd(struct recording *recording, int fd, struct bytes start,
                                            const char *name);
/* Takes chunks from a writer, an import or a subscription, and holds them in memory. */
struct chunk_sink *recording_sink(struct recording *recording);

/* Grows as chunks are read: ask after the work is done. */
struct damage recording_damage(struct recording *recording);
/* One sentence on what is missing; nothing if the recording is whole. */
void damage_describe(const struct damage *damage, struct buffer *out);

size_t recording_source_count(const struct recording *recording);
const struct recorded_source *recording_source(const struct recording *recording, size_t index);
/* NULL if it is not set. */
const char *source_property(const struct recorded_source *source, const char *key);
/* From the first source that has it. */
const char *recording_property(const struct recording *recording, const char *key);
/* What an id means within a source; NULL if it was never defined. */
const struct recorded_binary *source_binary(const struct recorded_source *source, uint32_t id);

size_t recording_event_count(const struct recording *recording);
const struct recorded_event *recording_event(const struct recording *recording, size_t index);
size_t recording_binary_count(const struct recording *recording);
const struct recorded_binary *recording_binary(const struct recording *recording, size_t index);
/* In time order. */
const struct recorded_note *recording_notes(struct recording *recording, size_t *count);

/* From the first sample to the last, or to the end of the last span; both 0 without times. */
struct time_range {
    uint64_t first, last;
};
struct time_range recording_time_range(const struct recording *recording);

/* Chunks by enum chunk_kind; kinds from later versions are under 0. */
struct stream_totals {
    uint64_t chunks, records, stored_bytes, raw_bytes;
};
const struct stream_totals *recording_stream_totals(const struct recording *recording,
                                                    unsigned kind);

/* Names a frame from what the recording holds now. Decoders do this for their samples. */
MUST_USE struct usp_error *recording_locate(struct recording *recording,
                                            const struct recorded_source *source,
                                            const struct frame *frame,
                                            const struct location **location);

/* These give records in the order stored. */
typedef struct usp_error *tracking_visitor(void *context, const struct recorded_source *source,
                                           const struct tracking *record);
MUST_USE struct usp_error *recording_visit_tracking(struct recording *recording,
                                                    tracking_visitor *visit, void *context);
typedef struct usp_error *carried_visitor(void *context, const struct recorded_source *source,
                                          const struct carried *carried);
MUST_USE struct usp_error *recording_visit_carried(struct recording *recording,
                                                   carried_visitor *visit, void *context);

/* Samples of one event of one source, which decode without any others. */
struct segment {
    const struct recorded_source *source;
    const struct recorded_event *event;
    struct time_range times;
    uint64_t stored_count;
};

size_t recording_segment_count(const struct recording *recording);
const struct segment *recording_segment(const struct recording *recording, size_t index);
