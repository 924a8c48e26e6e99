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

#define FRONT_LENGTH 4

typedef uint32_t step_front
    __attribute__((vector_size(FRONT_LENGTH * sizeof(uint32_t)), aligned(4)));
typedef int32_t signed_front __attribute__((vector_size(sizeof(step_front))));

/* Most choices are among the first few, which therefore need neither the pool nor a branch. */
struct step_list {
    step_front front;
    uint32_t start;            /* of the others, in the pool */
    uint16_t length, capacity; /* the capacity is of the others */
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

/* The rank of a step, or the list's length if it has none. */
static inline unsigned step_list_find(const struct step_list *list, const step_pool *pool,
                                      uint32_t step)
{
    /* Unused places hold 0, which is no step. */
    signed_front places = (list->front == step) & (signed_front){1, 2, 3, 4};
    unsigned place = places[0] | places[1] | places[2] | places[3];
    if (LIKELY(place))
        return place - 1;
    unsigned rank = MIN(list->length, FRONT_LENGTH);
    while (rank < list->length && pool->items[list->start + rank - FRONT_LENGTH] != step)
        rank++;
    return rank;
}

/* Puts `step` first, and moves those before this rank back by one. */
static inline void step_list_promote(struct step_list *list, step_pool *pool, unsigned rank,
                                     uint32_t step)
{
    step_front front = list->front;
    if (UNLIKELY(rank >= FRONT_LENGTH)) {
        uint32_t *others = pool->items + list->start;
        memmove(others + 1, others, (rank - FRONT_LENGTH) * sizeof(*others));
        others[0] = front[FRONT_LENGTH - 1];
    }
    step_front moved = __builtin_shufflevector(front, (step_front){0}, 4, 0, 1, 2);
    step_front stays = (step_front)((signed_front){0, 1, 2, 3} > (int32_t)rank);
    list->front = (front & stays) | (moved & ~stays) | (step_front){step};
}

/* Returns the step of this rank, and moves it to the front. */
static inline uint32_t step_list_take(struct step_list *list, step_pool *pool, unsigned rank)
{
    uint32_t step = LIKELY(rank < FRONT_LENGTH) ? ((const uint32_t *)&list->front)[rank]
                                                : pool->items[list->start + rank - FRONT_LENGTH];
    step_list_promote(list, pool, rank, step);
    return step;
}

/* Adds a step that was missed. A full list loses its last. */
MUST_USE static inline bool step_list_learn(struct step_list *list, step_pool *pool, uint32_t step)
{
    if (list->length == FRONT_LENGTH + list->capacity && list->length < MAX_LIST_LENGTH) {
        unsigned capacity = list->capacity * 2 + FRONT_LENGTH;
        if (!vector_reserve(pool, pool->count + capacity))
            return false;
        memcpy(pool->items + pool->count, pool->items + list->start, list->capacity * sizeof(step));
        list->start = pool->count;
        list->capacity = capacity;
        pool->count += capacity;
    }
    list->length += list->length < MAX_LIST_LENGTH;
    step_list_promote(list, pool, list->length - 1, step);
    return true;
}

/* The location that a new one is described against: most often in the same function. */
static inline uint32_t step_list_neighbour(const struct step_list *list, uint32_t caller)
{
    return list->length ? step_location(list->front[0]) : caller;
}

/* What COLUMN_NEW_KINDS holds for a miss: these bits, and above them a new location's binary. */
enum miss_bit {
    MISS_IS_LAST = 1,
    MISS_IS_NEW = 2,
    MISS_IS_RETURN = 4,
    MISS_BINARY_SHIFT = 3, /* 0 for the neighbour's, else the id plus 1 */
};
