/*
 * A perf map or a jitdump, read as it grows. The index only says which blocks of the file speak of
 * which region of memory; the records of a region are read again when it is first asked about. So
 * memory follows what is sampled, not the size of the file. It belongs to one thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "model/symbol.h"
#include "symbols/jit/record.h"

struct jit_log;

/*
 * Takes over `fd`, also on failure. Code from before `watched_since` counts as there from the
 * start; that is 0 for a file from a process that is not running.
 */
MUST_USE struct jit_log *jit_log_new(int fd, enum jit_kind kind, uint64_t watched_since);
void jit_log_free(struct jit_log *log);
DEFINE_AUTO(jit_log, jit_log_free)

/* Roughly how much has yet to be read; 0 if the file has not changed. */
uint64_t jit_log_backlog(struct jit_log *log);
/* Reads about `limit` more bytes at most. With `is_final`, a last line needs no line feed. */
MUST_USE struct usp_error *jit_log_advance(struct jit_log *log, uint64_t limit, bool is_final);
/* Grows with each record that is read. */
uint64_t jit_log_record_count(const struct jit_log *log);
/* Whether records were left out for the size of the index. */
bool jit_log_is_full(const struct jit_log *log);
bool jit_log_is_file(const struct jit_log *log, int fd);

/* The frame offset: the address with the version that it had at `time`. */
MUST_USE struct usp_error *jit_log_offset(struct jit_log *log, uint64_t address, uint64_t time,
                                          uint64_t *offset);
/* Fills in the start, the size (0 if nothing is known) and the name, which lasts one call. */
MUST_USE struct usp_error *jit_log_find(struct jit_log *log, uint64_t offset,
                                        struct function_symbol *function);
