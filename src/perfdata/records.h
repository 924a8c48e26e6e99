/* Reads the records of a perf.data, undoing compression, splitting and byte order. */
#pragma once

#include "base/byte_stream.h"
#include "perfdata/faults.h"
#include "perfdata/header.h"

/* Longer AUX data comes as several AUXTRACE records. */
#define AUX_PIECE_SIZE (16u << 20)

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct bytes bytes;             /* header, body and any payload; little-endian */
    const struct perf_event *event; /* NULL for perf's own records */
    uint64_t offset;                /* in the file, of the record or of its compressed piece */
    uint64_t serial;                /* grows through a stream, alike for every choice of records */
};

static inline struct bytes perf_record_body(const struct perf_record *record)
{
    return (struct bytes){record->bytes.data + RECORD_HEADER_SIZE,
                          record->bytes.size - RECORD_HEADER_SIZE};
}

/* A file can be read twice, once for each. */
enum record_choice {
    RECORDS_SAMPLES = 1, /* with their deferred call chains */
    RECORDS_OTHERS = 2,  /* these also update the header and report faults between records */
    RECORDS_ALL = RECORDS_SAMPLES | RECORDS_OTHERS,
};

struct perf_visitor {
    struct usp_error *(*record)(void *context, const struct perf_record *record);
    /* `body` is in the file's byte order. A stream's tracing data also comes as a feature. */
    struct usp_error *(*feature)(void *context, uint32_t feature, struct bytes body);
    /* Text that follows the last record, as when perf's messages went into the same pipe. */
    void (*trailing_text)(void *context, uint64_t offset);
    void *context;
};

/*
 * Reads up to the end of the stream, whose `error` is left to the caller. Faults go to `faults`,
 * and reading goes on at the next record.
 */
MUST_USE struct usp_error *perf_read_records(struct byte_stream *stream, struct perf_header *header,
                                             enum record_choice choice,
                                             const struct perf_visitor *visitor,
                                             struct faults *faults);
