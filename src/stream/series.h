/* The files NAME.TIME that a rotation or a flight recorder leaves, of which the newest are kept. */
#pragma once

#include "base/vector.h"
#include "stream/place.h"

/* Follows the name of a file that is still being written. */
#define UNFINISHED_SUFFIX ".part"

struct series {
    const struct place *place;
    uint64_t keep; /* 0 for all */
    uint64_t last_millisecond;
    VECTOR(struct file_name) finished; /* oldest first; only with `keep` */
};

/* Whether the place's name leaves room for the suffixes. */
MUST_USE struct usp_error *series_check(const struct place *place);
/* An unused name with UNFINISHED_SUFFIX, which sorts after all earlier ones. */
struct file_name series_next_name(struct series *series);
/* Likewise for another time than now, in ns since 1970. */
struct file_name series_name_at(struct series *series, uint64_t time);
/* Takes the suffix off the file and off `name`. */
MUST_USE struct usp_error *series_finish(struct series *series, struct file_name *name);
/* Deletes the oldest files until they and `open_count` others are no more than `keep`. */
void series_trim(struct series *series, size_t open_count);
void series_free(struct series *series);
