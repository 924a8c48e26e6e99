/* Gives the kernel the layouts and tables that parked stacks wait for, and has it finish them. */
#pragma once

#include "capture/programs.h"
#include "model/timeline.h"

struct loader;

struct parked_stack {
    struct notice notice;
    bool is_trusted;      /* the mappings of its time are known; if not, it is given up */
    uint32_t awaited;     /* the binary whose table is being compiled for it, or 0 */
    uint32_t table_epoch; /* when that wait began */
};

/* `wake_fd` is an eventfd, written when there is work for loader_take_tables. */
MUST_USE struct loader *loader_new(struct programs *programs, struct binary_set *binaries,
                                   const struct timeline *timeline, uint64_t table_memory,
                                   int wake_fd);
void loader_free(struct loader *loader);

/* Either sets `awaited`, or leaves the stack's record in programs->finished and frees its pages. */
MUST_USE struct usp_error *loader_finish(struct loader *loader, struct parked_stack *stack);
/* Gives the kernel the tables that have been compiled since the last call; sets the flag if any. */
MUST_USE struct usp_error *loader_take_tables(struct loader *loader, bool *has_taken);
/* Tells the kernel the process's mappings, of which every change until `time` is known. */
MUST_USE struct usp_error *loader_publish(struct loader *loader, int32_t pid, uint64_t time);
/* When the kernel last saw the process's code change; `fallback` if it does not know the process.
 */
uint64_t loader_last_change(const struct loader *loader, int32_t pid, uint64_t fallback);
void loader_forget_process(struct loader *loader, int32_t pid);
/* Drops what is known of a binary, such as that it is missing. */
void loader_forget_binary(struct loader *loader, uint32_t binary);
