/* Many small allocations that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include "base/macros.h"

struct arena {
    struct arena_block *blocks;
    size_t used;  /* in the newest block */
    size_t total; /* bytes held */
};

/* Zeroed and aligned to 8 bytes. All three give NULL when memory runs out. */
MUST_USE void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
MUST_USE void *arena_copy(struct arena *arena, const void *data, size_t size);
MUST_USE char *arena_strdup(struct arena *arena, const char *text);
void arena_free(struct arena *arena);
