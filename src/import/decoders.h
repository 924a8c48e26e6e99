/* The wrappings that an input may come in: gzip, zstd, a pack, or UTF-16. */
#pragma once

#include "base/byte_stream.h"

struct decoder;

/* How much of a stream's start decoder_open looks at. */
#define DECODER_HEAD_SIZE 8

/*
 * `*decoder` is NULL if `wrapped` is in no wrapping. `is_complete` says that reading `wrapped`
 * never waits for a writer. `wrapped` and `name` outlive the decoder.
 */
MUST_USE struct usp_error *decoder_open(struct byte_stream *wrapped, bool is_complete,
                                        const char *name, struct decoder **decoder);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(decoder, decoder_free)

/* Damage ends this stream with USP_ERROR_DAMAGED. */
struct byte_stream *decoder_output(struct decoder *decoder);
