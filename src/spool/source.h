/* What a writer needs of its source. */
#pragma once

#include "spool/writer.h"

struct chunk_sink *source_sink(const struct spool_source *source);
int source_level(const struct spool_source *source);
/* The header of the first chunk of a new segment of this event. */
MUST_USE struct usp_error *source_begin_segment(struct spool_source *source, uint32_t event,
                                                struct chunk_header *header);
/* Sends a chunk of samples, after the definitions that it may refer to. */
MUST_USE struct usp_error *source_send_samples(struct spool_source *source, struct chunk *chunk);
