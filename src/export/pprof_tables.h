/* What a pprof profile's samples refer to. Each entry is appended to `out` on its first use. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "spool/recorded.h"

/* Field numbers in profile.proto. */
enum profile_field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

struct pprof_mapping {
    const struct recorded_binary *binary;
    uint64_t lowest, highest; /* addresses */
};

/* Starts zeroed. When memory runs out, `out` fails and the ids mean nothing. */
struct pprof_tables {
    struct buffer out;
    struct intern_table strings, functions;
    struct map location_ids;               /* by index, or by name for those without code */
    VECTOR(struct pprof_mapping) mappings; /* by binary index */
    struct buffer text, line, function, location;
};

uint64_t pprof_string(struct pprof_tables *tables, const char *text);
uint64_t pprof_location(struct pprof_tables *tables, const struct location *location);
/* A location that is only a name. */
uint64_t pprof_named_location(struct pprof_tables *tables, const char *name);
/* Call once, after the last location. */
void pprof_put_mappings(struct pprof_tables *tables);
void pprof_tables_free(struct pprof_tables *tables);
