/*
 * Compiles unwind tables on threads of their own, so that a large one keeps only its own stacks
 * parked. One thread at a time may call these functions.
 */
#pragma once

#include "unwind/table_store.h"

struct table_jobs;

/* What table_for_binary gives. */
struct compiled_table {
    uint32_t binary;
    struct unwind_table *table;
    struct rule instead;
};

/* `done_fd` is an eventfd, written whenever a job ends. */
MUST_USE struct table_jobs *table_jobs_new(struct binary_set *binaries, int done_fd);
/* Waits for those that are running. */
void table_jobs_free(struct table_jobs *jobs);

/* Does nothing if the binary has a job. False without memory. */
MUST_USE bool table_jobs_add(struct table_jobs *jobs, uint32_t binary);
/* From when it is added until it is taken. */
bool table_jobs_has(const struct table_jobs *jobs, uint32_t binary);
/* The binary has changed, so a job that has started is run again. */
void table_jobs_redo(struct table_jobs *jobs, uint32_t binary);
/* False if no job has ended. The caller frees the table. */
bool table_jobs_take(struct table_jobs *jobs, struct compiled_table *compiled);
