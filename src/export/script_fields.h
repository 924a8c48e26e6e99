/* The fields that `script` prints, chosen as with perf's -F. */
#pragma once

#include "base/error.h"
#include "model/event.h"

enum script_field {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_TIME = 1 << 4,
    FIELD_PERIOD = 1 << 5,
    FIELD_EVENT = 1 << 6,
    FIELD_TRACE = 1 << 7,
    FIELD_IP = 1 << 8,
    FIELD_SYM = 1 << 9,
    FIELD_SYMOFF = 1 << 10,
    FIELD_DSO = 1 << 11,
    FIELD_SRCLINE = 1 << 12,
    FIELD_ADDR = 1 << 13,
    FIELD_DATA_SRC = 1 << 14,
    FIELD_WEIGHT = 1 << 15,
    FIELD_PHYS_ADDR = 1 << 16,
    FIELD_BRSTACK = 1 << 17,
    FIELD_HOST = 1 << 18,
    FIELD_WAIT = 1 << 19,
};

enum script_event_type {
    TYPE_HARDWARE,
    TYPE_SOFTWARE,
    TYPE_TRACE,
    TYPE_COUNT
};

/* Changes to the defaults; zeroed for none. */
struct script_fields {
    unsigned added[TYPE_COUNT], removed[TYPE_COUNT];
};

/* "comm,time", "+pid,-period" or "trace:comm,trace". */
MUST_USE struct usp_error *script_fields_parse(struct script_fields *fields, const char *text);
/* A set of enum script_field. Without an event, for what belongs to none. */
unsigned script_fields_of(const struct script_fields *fields, const struct event_info *event);
