/* The generated code that the process has described, over time. Any thread may call it. */
#pragma once

#include "base/error.h"

struct code_line {
    uint64_t offset;
    const char *file; /* or NULL */
    uint32_t line;
};

/* One piece of code at one place. It never changes. */
struct jit_code {
    uint64_t serial; /* unique in the process */
    uint64_t start, size;
    const char *name;
    size_t line_count;
    const struct code_line *lines; /* by offset */
};

/* The code replaces whatever it overlaps. */
MUST_USE struct usp_error *jit_registry_add(const struct usp_jit_code *code);
MUST_USE struct usp_error *jit_registry_move(uint64_t from, uint64_t to);
void jit_registry_retire(uint64_t start, uint64_t size);
/* Waits for a call of the former one to return. */
void jit_registry_set_resolver(usp_jit_resolver *function, void *context);

/* The rest are for the one profiler, between jit_registry_watch(true) and (false). */

void jit_registry_watch(bool is_watching);
/*
 * What held `address` at `time`, or NULL; the resolver is asked if nothing is known. The result
 * stays valid until jit_registry_forget.
 */
const struct jit_code *jit_registry_find(uint64_t address, uint64_t time);
/* Frees code that was retired before `time`, and tells `forgotten` of each. */
void jit_registry_forget(uint64_t time, void (*forgotten)(void *context, uint64_t serial),
                         void *context);
