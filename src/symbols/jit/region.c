#include "symbols/jit/region.h"

#include <string.h>

#define LEAST_TO_WEED 4096

static bool holds(const struct code_piece *piece, uint32_t offset)
{
    return offset >= piece->start && offset < piece->end;
}

static void weed(struct region *region, uint64_t horizon)
{
    uint8_t is_replaced[REGION_SIZE] = {0};
    struct code_piece *pieces = region->pieces.items;
    size_t first_kept = region->pieces.count;
    for (size_t i = first_kept; i--;) {
        size_t size = pieces[i].end - pieces[i].start;
        if (!memchr(is_replaced + pieces[i].start, false, size))
            continue;
        if (pieces[i].time <= horizon)
            memset(is_replaced + pieces[i].start, true, size);
        pieces[--first_kept] = pieces[i];
    }
    vector_drop_first(&region->pieces, first_kept);
    region->kept_count = region->pieces.count;
}

struct usp_error *region_add(struct region *region, struct code_piece piece, uint64_t horizon)
{
    uint16_t *first = &region->next_versions[piece.start >> CELL_SHIFT];
    uint16_t *last = &region->next_versions[(piece.end - 1) >> CELL_SHIFT], version = 0;
    for (const uint16_t *cell = first; cell <= last && piece.time; cell++)
        version = MAX(version, *cell);
    piece.version = version = MIN(version, UINT16_MAX - 1);
    for (uint16_t *cell = first; cell <= last; cell++)
        *cell = MAX(*cell, version + 1);
    if (region->pieces.count >= MAX(LEAST_TO_WEED, 2 * region->kept_count))
        weed(region, horizon);
    TRY_ALLOC(vector_push(&region->pieces, piece));
    return NULL;
}

uint16_t region_version_at(const struct region *region, uint32_t offset, uint64_t time)
{
    uint16_t version = 0;
    if (region->next_versions[offset >> CELL_SHIFT] <= 1)
        return 0;
    /* Code may run just before its record is written, so failing all else the first one counts. */
    for (size_t i = region->pieces.count; i--;) {
        const struct code_piece *piece = &region->pieces.items[i];
        if (!holds(piece, offset))
            continue;
        version = piece->version;
        if (piece->time <= time)
            break;
    }
    return version;
}

bool region_find(const struct region *region, uint32_t offset, uint16_t version,
                 struct code_piece *found)
{
    uint32_t low = 0, high = REGION_SIZE;
    const struct code_piece *earliest = NULL;
    for (size_t i = region->pieces.count; i--;) {
        const struct code_piece *piece = &region->pieces.items[i];
        if (piece->version != version) {
            earliest = holds(piece, offset) ? piece : earliest;
        } else if (piece->end <= offset) {
            low = MAX(low, piece->end);
        } else if (piece->start > offset) {
            high = MIN(high, piece->start);
        } else {
            *found = *piece;
            found->start = MAX(piece->start, low);
            found->end = MIN(piece->end, high);
            return true;
        }
    }
    if (!earliest)
        return false;
    /* The frame was given its version before its code's record had come. */
    *found = *earliest;
    found->start = offset;
    found->end = offset + 1;
    return true;
}
