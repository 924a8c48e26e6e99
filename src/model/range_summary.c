#include "model/range_summary.h"

#include "base/address_order.h"

#define FAN_OUT_BITS 5

static size_t block_size(unsigned level)
{
    return (size_t)1 << FAN_OUT_BITS * (level + 1);
}

static bool unite(range_union *result, const char *items, size_t count, size_t item_size)
{
    CLEANUP(vector_free) range_union all = {0};
    if (!vector_resize(&all, count))
        return false;
    for (size_t i = 0; i < count; i++)
        memcpy(&all.items[i], items + i * item_size, sizeof(*all.items));
    if (!sort_by_address(&all))
        return false;
    vector_each(range, &all) {
        struct address_range *last = result->count ? vector_last(result) : NULL;
        if (last && range->start <= last->end)
            last->end = MAX(last->end, range->end);
        else if (!vector_push(result, *range))
            return false;
    }
    return true;
}

void range_summary_extend(struct range_summary *summary, const void *items, size_t count,
                          size_t item_size)
{
    for (unsigned level = 0; level < SUMMARY_LEVELS; level++) {
        __auto_type blocks = &summary->blocks[level];
        size_t size = block_size(level);
        while (blocks->count < count / size) {
            range_union block = {0};
            const char *first = (const char *)items + blocks->count * size * item_size;
            if (!unite(&block, first, size, item_size) || !vector_push(blocks, block)) {
                vector_free(&block);
                return;
            }
        }
    }
}

static bool misses(const struct range_summary *summary, unsigned level, size_t index,
                   uint64_t address)
{
    size_t number = index / block_size(level);
    if (number >= summary->blocks[level].count)
        return false;
    const range_union *block = &summary->blocks[level].items[number];
    size_t below = count_up_to(block, address);
    return !below || block->items[below - 1].end <= address;
}

size_t range_summary_skip(const struct range_summary *summary, size_t index, uint64_t address)
{
    for (unsigned level = SUMMARY_LEVELS; level--;) {
        if (misses(summary, level, index, address)) {
            index = (index / block_size(level) + 1) * block_size(level);
            level = SUMMARY_LEVELS;
        }
    }
    return index;
}

void range_summary_free(struct range_summary *summary)
{
    for (unsigned level = 0; level < SUMMARY_LEVELS; level++) {
        vector_each(block, &summary->blocks[level])
            vector_free(block);
        vector_free(&summary->blocks[level]);
    }
}
