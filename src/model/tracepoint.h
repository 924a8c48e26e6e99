/* The layout of a tracepoint's records, as its `format` file gives it. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

enum trace_field_layout {
    TRACE_FIELD_SCALAR,
    TRACE_FIELD_ARRAY, /* `size` bytes in place; 0 means the rest of the record */
    /* 32 bits: length << 16 | offset, from the start of the record or from the field's end. */
    TRACE_FIELD_DATA_LOC,
    TRACE_FIELD_REL_LOC,
};

struct trace_field {
    char name[64];
    uint32_t offset, size;
    uint32_t element_count; /* of an array in place, or 0 if the format does not say */
    enum trace_field_layout layout;
    bool is_signed;
    bool is_text; /* an array of char, in place or not */
};

struct tracepoint {
    char *system, *name;
    uint64_t id;
    char *format;                      /* the text of its `format` file */
    VECTOR(struct trace_field) fields; /* in the file's order, the common_ ones included */
};

/* Fills `id`, `format` and `fields` of a zeroed tracepoint from the text of a `format` file. */
MUST_USE struct usp_error *tracepoint_parse_format(struct tracepoint *tracepoint, const char *text);
/* NULL if it has no such field. */
const struct trace_field *tracepoint_field(const struct tracepoint *tracepoint, const char *name);
void tracepoint_free(struct tracepoint *tracepoint);

/* A field's bytes within a record; failed if the record is too short. */
struct cursor trace_field_contents(const struct trace_field *field, struct bytes record);
/* For a record that was cut at `size`: shortens the fields that reach beyond it. */
void tracepoint_fit_fields(const struct tracepoint *tracepoint, uint8_t *record, size_t size);
bool trace_field_is_number(const struct trace_field *field);
/* These two are for numbers. A signed one is extended to 64 bits. */
uint64_t trace_field_number(const struct trace_field *field, struct cursor contents);
/* As the field would hold it: -1 equals an unsigned field's highest value. */
uint64_t trace_field_widen(uint64_t value, const struct trace_field *field);
