/*
 * Follows a perf.data stream and divides it into items. A wrong guess here costs only size: what
 * does not fit its shape is kept as bytes.
 */
#pragma once

#include "pack/codec/codec.h"
#include "pack/codec/shape.h"

struct scanner;

struct scanner *scanner_new(void);
void scanner_free(struct scanner *scanner);

/* See packer_learn_events. */
void scanner_learn_events(struct scanner *scanner, int fd);

/* Empties `plan`, to which the items go from now on. */
void scanner_start_block(struct scanner *scanner, struct plan *plan);

/*
 * Plans as much of `input` as it can and returns how much; offer the rest again with what follows.
 * With `must_advance` it plans something, even if that is only the start of a record.
 */
size_t scanner_scan(struct scanner *scanner, struct bytes input, bool must_advance);

/* Fills in what was seen in the input, but not the sizes of the input and the pack. */
void scanner_summarize(const struct scanner *scanner, struct pack_summary *summary);
