#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#define SMALLEST_BLOCK 1024
#define LARGEST_BLOCK (1 << 20)

struct arena_block {
    struct arena_block *older;
    size_t size;
    uint8_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if (!arena->blocks || size > arena->blocks->size - arena->used) {
        size_t usual = MIN(arena->total + SMALLEST_BLOCK, LARGEST_BLOCK);
        struct arena_block *block = calloc(1, sizeof(*block) + MAX(size, usual));
        if (!block)
            return NULL;
        block->older = arena->blocks;
        block->size = MAX(size, usual);
        *arena = (struct arena){.blocks = block, .total = arena->total + block->size};
    }
    arena->used += size;
    return arena->blocks->data + arena->used - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size + 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}
