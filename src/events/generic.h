/* The events that have the same name and number on every machine. */
#pragma once

#include <linux/perf_event.h>

#include "base/suggestions.h"

struct generic_event {
    uint32_t type; /* PERF_TYPE_* */
    uint64_t config;
    char name[32];
    const char *alias; /* or NULL */
    const char *summary;
};

/* Software, hardware, then cache events, by index from 0; false after the last. */
bool generic_event_at(size_t index, struct generic_event *event);
/* Sets `type` and `config` from any of perf's spellings, or from a raw code such as r1a8. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);
void generic_event_suggest(struct suggestions *suggestions);
/* "r1a8" or "r0x1a8". */
bool parse_raw_code(const char *name, uint64_t *config);
