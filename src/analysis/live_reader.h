/* Turns the chunks of a live recording into named samples, in bounded memory. */
#pragma once

#include "analysis/scan.h"
#include "stream/backlog.h"

/* Set the first three and zero the rest. */
struct live_reader {
    struct filter filter;
    sample_visitor *visit;
    void *context;

    struct recording *recording; /* NULL until a chunk has come */
    struct backlog unnamed; /* samples whose names may yet come; `argument` is when they came */
    uint64_t lost;          /* samples, by the recorder's count */
};

/* Visits samples only if too many are waiting. */
MUST_USE struct usp_error *live_reader_add(struct live_reader *reader, struct chunk *chunk);
/* Visits the samples whose names have had time to come, or all if `is_last`. */
MUST_USE struct usp_error *live_reader_read(struct live_reader *reader, bool is_last);
void live_reader_free(struct live_reader *reader);
