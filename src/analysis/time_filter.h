/* The syntax of --time. */
#pragma once

#include "spool/recording.h"

/*
 * "START,END", either of which may be empty; or "10%-20%"; or "10%/2", the second tenth. A bound
 * is seconds or has a unit. It counts from the recording's start if it has a "+", or if no bound
 * is as late as that start; else it is a timestamp. `until` is excluded, and may be UINT64_MAX.
 */
MUST_USE struct usp_error *parse_time_filter(const char *text, struct time_range recorded,
                                             uint64_t *from, uint64_t *until);
