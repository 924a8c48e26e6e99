/*
 * Joins the two halves of an off-CPU span: the stack from the switch out, and the length from the
 * switch in. They come from different CPUs, so on any lane and in either order.
 */
#pragma once

#include "base/error.h"
#include "model/sample.h"

struct wait_table;

MUST_USE struct wait_table *wait_table_new(void);
void wait_table_free(struct wait_table *table);

/*
 * Each takes one half. If the other is there, `*span` is the whole, which the caller frees; else
 * it is NULL.
 */
MUST_USE struct usp_error *wait_table_begin(struct wait_table *table, const struct sample *start,
                                            struct sample **span);
MUST_USE struct usp_error *wait_table_end(struct wait_table *table, int32_t tid,
                                          uint64_t start_time, uint64_t length,
                                          struct sample **span);

typedef bool wait_check(void *context, int32_t tid, uint64_t start_time);
/*
 * Frees halves whose other half was lost. Every lane has been flushed since the last call. True if
 * some are in doubt, which a later call settles.
 */
bool wait_table_sweep(struct wait_table *table, uint64_t now, wait_check *is_under_way,
                      void *context);
