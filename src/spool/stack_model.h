/*
 * What the encoder and the decoder of a segment both learn about its stacks: for each location,
 * the steps that have followed it, likeliest first. A step is a location's number times two, plus
 * one if the stack ends there. Location 0 is the caller of outermost frames.
 */
#pragma once

#include <string.h>

#include "base/vector.h"

/* A choice is one byte: a rank in the list, or this. */
#define CHOICE_MISS 255
#define MAX_LIST_LENGTH 255
#define EMPTY_STACK_STEP 1

struct step_list {
    uint32_t start; /* in the pool */
    uint16_t length, capacity;
};

typedef VECTOR(uint32_t) step_pool;

static inline uint32_t step_location(uint32_t step)
{
    return step >> 1;
}

static inline bool step_is_last(uint32_t step)
{
    return step & 1;
}

/* Returns the step of this rank, and moves it to the front. */
static inline uint32_t steps_take(uint32_t *steps, unsigned rank)
{
    uint32_t step = steps[rank];
    if (rank) {
        memmove(steps + 1, steps, rank * sizeof(*steps));
        steps[0] = step;
    }
    return step;
}

/* Adds a step that was missed. A full list loses its last. */
MUST_USE static inline bool step_list_learn(struct step_list *list, step_pool *pool, uint32_t step)
{
    if (list->length == list->capacity && list->length < MAX_LIST_LENGTH) {
        unsigned capacity = list->capacity * 2 + 1;
        if (!vector_reserve(pool, pool->count + capacity))
            return false;
        memcpy(pool->items + pool->count, pool->items + list->start, list->length * sizeof(step));
        *list = (struct step_list){pool->count, list->length, capacity};
        pool->count += capacity;
    }
    list->length += list->length < MAX_LIST_LENGTH;
    pool->items[list->start + list->length - 1] = step;
    steps_take(pool->items + list->start, list->length - 1);
    return true;
}

/* The location that a new one is described against: most often in the same function. */
static inline uint32_t step_list_neighbour(const struct step_list *list, const step_pool *pool,
                                           uint32_t caller)
{
    return list->length ? step_location(pool->items[list->start]) : caller;
}

/* What COLUMN_NEW_KINDS holds for a miss: these bits, and above them a new location's binary. */
enum miss_bit {
    MISS_IS_LAST = 1,
    MISS_IS_NEW = 2,
    MISS_IS_RETURN = 4,
    MISS_BINARY_SHIFT = 3, /* 0 for the neighbour's, else the id plus 1 */
};
