/* Turns what a big-endian machine wrote into little-endian, in place. */
#pragma once

#include "perfdata/header.h"

void swap_attr(uint8_t *attr, size_t size);

/*
 * `record` starts with its header. `event` is NULL for perf's own records. Bodies of unknown
 * layout stay as they are.
 */
void swap_record(uint8_t *record, size_t size, const struct perf_event *event);
