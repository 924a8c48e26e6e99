/* Decodes the chunks of one segment, in order. */
#pragma once

#include "spool/store.h"

struct sample_decoder;

MUST_USE struct sample_decoder *sample_decoder_new(struct recording *recording, bool hides_inlines);
void sample_decoder_free(struct sample_decoder *decoder);

/* Forgets the segment before. */
void sample_decoder_start(struct sample_decoder *decoder, const struct stored_segment *segment);
/* The `sequence` that the next chunk must have. */
uint32_t sample_decoder_sequence(const struct sample_decoder *decoder);

/* Both give USP_ERROR_DAMAGED for what is malformed, and the segment cannot go on. */
MUST_USE struct usp_error *sample_decoder_open(struct sample_decoder *decoder, struct chunk *chunk);
/* NULL at the end of the chunk. */
MUST_USE struct usp_error *sample_decoder_next(struct sample_decoder *decoder,
                                               struct recorded_sample **sample);
/* In the open chunk. */
uint32_t sample_decoder_samples_left(const struct sample_decoder *decoder);
