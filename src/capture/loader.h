/* Gives the kernel the layouts and tables that parked stacks wait for, and has it finish them. */
#pragma once

#include "capture/programs.h"
#include "model/timeline.h"

struct loader;

MUST_USE struct loader *loader_new(struct programs *programs, struct binary_set *binaries,
                                   const struct timeline *timeline, uint64_t table_memory);
void loader_free(struct loader *loader);

/*
 * Leaves the stack's record in programs->finished and frees its pages. It is walked with the
 * mappings of its time if those are `trusted`, and else given up.
 */
MUST_USE struct usp_error *loader_finish(struct loader *loader, const struct notice *parked,
                                         bool is_trusted);
/* Tells the kernel the process's mappings, of which every change until `time` is known. */
MUST_USE struct usp_error *loader_publish(struct loader *loader, int32_t pid, uint64_t time);
/* When the kernel last saw the process's code change; `fallback` if it does not know the process.
 */
uint64_t loader_last_change(const struct loader *loader, int32_t pid, uint64_t fallback);
void loader_forget_process(struct loader *loader, int32_t pid);
/* Drops what is known of a binary, such as that it is missing. */
void loader_forget_binary(struct loader *loader, uint32_t binary);
