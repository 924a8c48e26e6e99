/* The stored form of the records in catalog, tracking, notes, carried and AUX chunks. */
#pragma once

#include "spool/payload.h"
#include "spool/records.h"

/* The records of one chunk to be. Zeroed to start. */
struct record_batch {
    struct buffer column;
    struct buffer body; /* of the record being added */
    uint32_t count;
    uint64_t first_time, last_time, previous_time;
};

void batch_add_property(struct record_batch *batch, const char *key, const char *value);
void batch_add_event(struct record_batch *batch, const struct event_info *event);
void batch_add_binary(struct record_batch *batch, const struct binary_info *binary);
void batch_add_tracking(struct record_batch *batch, const struct tracking *record);
void batch_add_note(struct record_batch *batch, const struct note *note);
void batch_add_carried(struct record_batch *batch, const struct carried *carried);

/* Fills in the header's count and times, and empties the batch whatever happens. */
MUST_USE struct usp_error *batch_seal(struct record_batch *batch, struct sealer *sealer,
                                      struct chunk_header header, struct chunk **chunk);
void batch_free(struct record_batch *batch);

/* chunk_visit_records, for callers with many chunks. */
MUST_USE struct usp_error *records_decode(struct opener *opener, const struct chunk *chunk,
                                          const struct record_visitor *visitor);
