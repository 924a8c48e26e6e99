/* Hands out the kernel memory that holds tables and layouts. See bpf/shared.h for "place". */
#pragma once

#include "capture/programs.h"

struct table_arena;

struct extent {
    uint32_t place; /* 0 for none */
    uint32_t words;
};

/* Grows until it holds `size_limit` bytes. */
MUST_USE struct table_arena *table_arena_new(struct programs *programs, uint64_t size_limit);
void table_arena_free(struct table_arena *arena);

/* Whether it could if it were empty. */
bool table_arena_could_hold(const struct table_arena *arena, size_t size);
/* Copies data in. The extent's place is 0 if there is no room. */
struct extent table_arena_store(struct table_arena *arena, const void *data, size_t size);
/* For an extent that no program can be reading. */
void table_arena_release(struct table_arena *arena, struct extent extent);
/* For one that a program may have just started on: it is released by a later collection. */
void table_arena_retire(struct table_arena *arena, struct extent extent);
/* Releases what was retired, after waiting until every running program has ended. */
void table_arena_collect(struct table_arena *arena);
