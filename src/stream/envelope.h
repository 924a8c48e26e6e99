/* The header of each NATS message, which says where its body belongs. See docs/streaming.md. */
#pragma once

#include "base/buffer.h"
#include "spool/chunk.h"

#define ENVELOPE_HEADER "Unspool"
#define ENVELOPE_VERSION 1
/* A parcel is whole chunks of one kind, end to end. It is sent in one or more messages. */
#define PARCEL_TARGET_SIZE (1 << 20)
#define MAX_PARCEL_SIZE (PARCEL_TARGET_SIZE + CHUNK_HEADER_SIZE + CHUNK_MAX_PAYLOAD)

struct envelope {
    uint64_t publisher;         /* random */
    uint64_t number;            /* from 1 */
    uint64_t start;             /* the stream sequence from which a newcomer has to read */
    uint64_t offset, total;     /* of the body in its parcel; of the parcel */
    uint64_t is_end;            /* 1 in the last message, which has no body */
    uint64_t before[CHUNK_END]; /* the records in earlier parcels, by kind */
};

void envelope_put(struct buffer *out, const struct envelope *envelope);
/* USP_ERROR_UNSUPPORTED for a later version. */
MUST_USE struct usp_error *envelope_parse(const char *text, struct envelope *envelope);
