/* Threads that unwind and encode samples. One thread makes all these calls. */
#pragma once

#include "import/machine.h"
#include "import/raw_sample.h"

struct sample_pool;

MUST_USE struct sample_pool *sample_pool_new(const struct machine *machine);
/* Abandons the samples that are not yet written. */
void sample_pool_free(struct sample_pool *pool);
DEFINE_AUTO(sample_pool, sample_pool_free)

/* Copies a sample into the open batch, which is closed when it is full. */
MUST_USE struct usp_error *sample_pool_hold(struct sample_pool *pool,
                                            const struct raw_sample *sample);
void sample_pool_close_batch(struct sample_pool *pool);
/* The bytes in closed batches that have not been released. */
size_t sample_pool_held_size(const struct sample_pool *pool);
/* The moment of the oldest sample that is held, or UINT64_MAX. */
uint64_t sample_pool_oldest_held(const struct sample_pool *pool);

/*
 * Hands the workers the closed batches with no sample after a moment. The machine must have
 * started, and advanced as far. Waits while the workers are behind: by a few batches, which keeps
 * them in the cache, or by many if `is_live`, which keeps a recorder from losing samples.
 */
MUST_USE struct usp_error *sample_pool_release(struct sample_pool *pool, uint64_t until,
                                               bool is_live);
/* Whether the workers have done with all released samples, so that the machine may change. */
bool sample_pool_is_idle(struct sample_pool *pool);
void sample_pool_wait(struct sample_pool *pool);

/* Ends the workers once they have flushed all released samples, and adds up their counts. */
MUST_USE struct usp_error *sample_pool_finish(struct sample_pool *pool,
                                              struct import_summary *summary);
/* After finishing: whether some sample had a frame in the binary. */
bool sample_pool_has_used(const struct sample_pool *pool, uint32_t binary);
