/* What to add to a time for ns since 1970; 0 if the recording does not say. */
#pragma once

#include "model/properties.h"
#include "spool/recording.h"

static inline uint64_t parse_wall_offset(const char *text)
{
    return text ? strtoull(text, NULL, 10) : 0;
}

static inline uint64_t source_wall_offset(const struct recorded_source *source)
{
    return parse_wall_offset(source_property(source, PROPERTY_WALL_OFFSET));
}

static inline uint64_t recording_wall_offset(const struct recording *recording)
{
    return parse_wall_offset(recording_property(recording, PROPERTY_WALL_OFFSET));
}
