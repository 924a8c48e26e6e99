/*
 * Names for the generated code of all processes. Any thread may call it, but the last two
 * functions belong to one, which does the long reading.
 */
#pragma once

#include <stdatomic.h>

#include "binary/binary_set.h"
#include "model/symbol.h"

/* How often to refresh: a perf map has no times, so this is how well its changes are dated. */
#define JIT_REFRESH_INTERVAL (100 * NS_PER_MS)

struct jit_names;

/* Long reads end once `stop` is set. */
MUST_USE struct jit_names *jit_names_new(struct binary_set *binaries, struct symbol_sink sink,
                                         const struct observer *observer, const atomic_bool *stop);
void jit_names_free(struct jit_names *names);

MUST_USE struct usp_error *jit_names_saw_mapping(struct jit_names *names,
                                                 const struct mapped_file *mapped,
                                                 const struct binary_info *binary);
/* While recording, it never waits for much of a file to be read. */
uint64_t jit_names_offset(struct jit_names *names, uint32_t binary, uint64_t address,
                          uint64_t time);
/* Makes the next refresh look for every missing name, and for files that have appeared. */
void jit_names_insist(struct jit_names *names);

/* Offsets that have no name yet are kept for later. */
MUST_USE struct usp_error *jit_names_name(struct jit_names *names, uint32_t binary,
                                          const uint64_t *offsets, size_t count);
MUST_USE struct usp_error *jit_names_refresh(struct jit_names *names);
