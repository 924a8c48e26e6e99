/* Writes a little-endian perf.data: a file where the output can seek, else perf's pipe mode. */
#pragma once

#include "base/vector.h"
#include "perfdata/sample.h"

struct written_event {
    struct perf_event_attr attr; /* a tracepoint's config is set by the writer */
    const char *name;
    const char *trace_format; /* needed for PERF_TYPE_TRACEPOINT, else NULL */
    VECTOR(uint64_t) ids;     /* at least one */
};

struct written_feature {
    uint32_t number;
    struct buffer body;
};

struct perf_output {
    struct usp_error *(*write)(void *context, const void *data, size_t size);
    /* Replaces the first bytes; NULL for a pipe. */
    struct usp_error *(*rewrite_start)(void *context, const void *data, size_t size);
    void *context;
};

/* Zeroed but for `output`. Add events and features, start, add records, and finish. */
struct perf_writer {
    struct perf_output output;
    VECTOR(struct written_event) events;
    VECTOR(struct written_feature) features;

    struct buffer pending;
    size_t record_start;
    uint64_t flushed, attrs_offset, data_offset;
    VECTOR(uint64_t) aux_offsets;
};

void perf_writer_free(struct perf_writer *writer);

/* The emptied body of a feature, valid until the next call; NULL without memory. */
MUST_USE struct buffer *perf_writer_feature(struct perf_writer *writer, uint32_t number);
/* A string as features hold them. */
void perf_put_string(struct buffer *out, const char *text);
/* A string as records hold them: with NULs up to a multiple of 8 bytes. */
void perf_put_padded(struct buffer *out, const char *text);

MUST_USE struct usp_error *perf_writer_start(struct perf_writer *writer);

/* Starts a record, whose body the caller appends to the result. */
struct buffer *perf_writer_begin(struct perf_writer *writer, uint32_t type, uint16_t misc);
/* USP_ERROR_LIMIT, with nothing written, if the record is too long for the format. */
MUST_USE struct usp_error *perf_writer_end(struct perf_writer *writer);
/* An AUXTRACE record and its data. */
MUST_USE struct usp_error *perf_writer_add_aux(struct perf_writer *writer, struct bytes record);

static inline uint64_t perf_writer_size(const struct perf_writer *writer)
{
    return writer->flushed + writer->pending.size;
}

MUST_USE struct usp_error *perf_writer_finish(struct perf_writer *writer);
