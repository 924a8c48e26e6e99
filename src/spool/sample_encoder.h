/* Codes the samples of one segment, a chunk at a time. */
#pragma once

#include "spool/payload.h"
#include "spool/writer.h"

struct sample_encoder;

/* `header` is that of the segment's first chunk. */
MUST_USE struct sample_encoder *sample_encoder_new(const struct chunk_header *header);
void sample_encoder_free(struct sample_encoder *encoder);

/* After a failure of either of these the segment cannot go on. */
MUST_USE struct usp_error *sample_encoder_add(struct sample_encoder *encoder,
                                              const struct sample *sample);
/* Makes a chunk of the samples held, and tells the listener of their new frames. */
MUST_USE struct usp_error *sample_encoder_seal(struct sample_encoder *encoder,
                                               struct sealer *sealer, bool ends_segment,
                                               const struct frame_listener *listener,
                                               struct chunk **chunk);

bool sample_encoder_holds_samples(const struct sample_encoder *encoder);
bool sample_encoder_chunk_is_full(const struct sample_encoder *encoder);
bool sample_encoder_segment_is_full(const struct sample_encoder *encoder);
