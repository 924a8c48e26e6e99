/* What a perf.data says about itself: events and features. A zeroed header is empty. */
#pragma once

#include "base/cursor.h"
#include "base/intern.h"
#include "model/binary_info.h"
#include "perfdata/sample.h"

#define PERF_MAX_ATTR_SIZE 4096
#define PERF_MAX_FEATURE_SIZE (48u << 20)

/* Never moves once added. */
struct perf_event {
    uint32_t index;
    struct perf_event_attr attr; /* zero-extended or cut to the size known here */
    struct bytes stored_attr;    /* whole, and little-endian */
    struct sample_layout layout;
    const char *name;         /* NULL until the file names it */
    const char *trace_format; /* or NULL */
    VECTOR(uint64_t) ids;
    struct perf_event *next_of_config;
};

struct perf_header {
    bool big_endian;
    VECTOR(struct perf_event *) events;
    struct map events_by_id;
    VECTOR(struct perf_event *) changes; /* an event each time that it gets a name or a format */
    struct map last_of_config;           /* rings of the events that EVENT_TYPE may yet name */
    unsigned pass_count;                 /* of features that concern all events */
    bool has_stack_copies;

    const char *host, *release, *arch, *command; /* each may be NULL */
    uint32_t cpu_count;
    bool has_wall_offset;
    int64_t wall_offset;

    struct build_id kernel_build_id;
    struct intern_table build_id_paths;
    VECTOR(struct build_id) build_ids; /* by the id of the path */
    struct map tracepoints;            /* struct tracepoint_format by id */
    struct arena storage;
};

void perf_header_free(struct perf_header *header);

static inline struct cursor perf_cursor(const struct perf_header *header, struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    cursor.big_endian = header->big_endian;
    return cursor;
}

/* The next three take bytes in the file's order. Malformed ones give USP_ERROR_DAMAGED. */

/* `attr` may be followed by padding. */
MUST_USE struct usp_error *perf_header_add_event(struct perf_header *header, struct bytes attr,
                                                 struct bytes ids);
MUST_USE struct usp_error *perf_header_read_feature(struct perf_header *header, uint32_t feature,
                                                    struct bytes body);
/* Learns from a record that describes events, such as ATTR; ignores all others. */
MUST_USE struct usp_error *perf_header_read_record(struct perf_header *header, uint32_t type,
                                                   struct bytes record);

/* `name` need not end in a NUL. An empty one changes nothing. */
MUST_USE struct usp_error *perf_header_name_event(struct perf_header *header,
                                                  struct perf_event *event, struct bytes name);
/* Gives each tracepoint event its format, once both are known. */
MUST_USE struct usp_error *perf_header_link_formats(struct perf_header *header);
/* Of size 0 if the file gives none. */
struct build_id perf_header_build_id(const struct perf_header *header, const char *path);

/*
 * The event of one of the kernel's records, whose body is in the file's order. NULL for a sample
 * with an unknown id, and if there are no events.
 */
const struct perf_event *perf_header_event_of(const struct perf_header *header, uint32_t type,
                                              struct bytes body);

/* The fields that end the kernel's records other than samples. */
#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static inline uint64_t perf_trailer_fields(const struct perf_event *event)
{
    return event->attr.sample_id_all ? event->layout.fields & TRAILER_FIELDS : 0;
}

/* Cuts the trailer off a little-endian body. False if the body is too short for one. */
MUST_USE bool perf_trailer_take(uint64_t fields, struct bytes *body, struct perf_sample *trailer);
void perf_trailer_put(struct buffer *out, const struct perf_sample *trailer, uint64_t fields);
