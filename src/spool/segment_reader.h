/* Decodes segments on one thread. Most callers want analysis/scan.h, which filters as well. */
#pragma once

#include "spool/recording.h"

struct segment_reader;

/* With `hides_inlines`, stacks hold each location's `plain` twin. */
MUST_USE struct segment_reader *segment_reader_new(struct recording *recording, bool hides_inlines);
void segment_reader_free(struct segment_reader *reader);
DEFINE_AUTO(segment_reader, segment_reader_free)

/* Goes to the start of a segment. */
MUST_USE struct usp_error *segment_reader_start(struct segment_reader *reader,
                                                const struct segment *segment);
/* No sample in the chunks still to be read is earlier than this. */
uint64_t segment_reader_horizon(const struct segment_reader *reader);
bool segment_reader_has_ended(const struct segment_reader *reader);

typedef struct usp_error *sample_consumer(void *context, struct recorded_sample *sample);

/*
 * Visits the samples of the next chunk, grouped by thread and so not in time order. The consumer
 * may change `weight` and `shared_depth`. Damage ends the segment and is added to the recording's.
 */
MUST_USE struct usp_error *segment_reader_read_chunk(struct segment_reader *reader,
                                                     sample_consumer *consume, void *context);

/*
 * For live sources: visits the samples added since the last call, then forgets all chunks and
 * notes, so that memory stays bounded. Names are those known by now. Do not mix with other reading
 * of samples.
 */
MUST_USE struct usp_error *recording_consume(struct recording *recording, bool hides_inlines,
                                             sample_consumer *consume, void *context);
