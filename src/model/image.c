#include "model/image.h"

#include <string.h>

#include "base/vector.h"

/* A mapping while it lasted. A partly replaced one goes on as new pieces. */
struct tenure {
    struct mapping mapping;
    uint64_t from, until;
};

struct change {
    uint64_t time, version;
};

struct image {
    struct image *older;
    uint64_t started;
    VECTOR(struct tenure) current; /* by address */
    VECTOR(struct tenure) past;    /* by `until` */
    VECTOR(struct change) changes; /* by time; never empty */
};

static bool inherit(void *context, const struct mapping *mapping)
{
    struct image *child = context;
    return vector_push(&child->current, (struct tenure){*mapping, 0, UINT64_MAX});
}

struct image *image_new(struct image *older, const struct image *parent, uint64_t time,
                        uint64_t version)
{
    struct image *image = calloc(1, sizeof(*image));
    if (!image)
        return NULL;
    if (!image_visit(parent, time, inherit, image) ||
        !vector_push(&image->changes, (struct change){time, version})) {
        image_free_chain(image);
        return NULL;
    }
    image->older = older;
    image->started = time;
    return image;
}

void image_free_chain(struct image *newest)
{
    for (struct image *image = newest, *older; image; image = older) {
        older = image->older;
        vector_free(&image->current);
        vector_free(&image->past);
        vector_free(&image->changes);
        free(image);
    }
}

const struct image *image_at(const struct image *newest, uint64_t time)
{
    while (newest && newest->started > time)
        newest = newest->older;
    return newest;
}

static size_t first_ending_after(const struct image *image, uint64_t address)
{
    return vector_partition_point(&image->current, each, each->mapping.end <= address);
}

static size_t first_lasting_beyond(const struct image *image, uint64_t time)
{
    return vector_partition_point(&image->past, each, each->until <= time);
}

static size_t changes_until(const struct image *image, uint64_t time)
{
    size_t count = vector_partition_point(&image->changes, each, each->time <= time);
    return MAX(count, 1);
}

static bool contains(const struct mapping *outer, const struct mapping *inner)
{
    return outer->start <= inner->start && inner->end <= outer->end &&
           outer->binary == inner->binary &&
           outer->start - outer->offset == inner->start - inner->offset;
}

static struct tenure piece_of(const struct mapping *whole, uint64_t start, uint64_t end,
                              uint64_t time)
{
    return (struct tenure){
        {start, end, whole->offset + (start - whole->start), whole->binary}, time, UINT64_MAX};
}

struct usp_error *image_change(struct image *image, const struct mapping *mapping, bool is_mapped,
                               uint64_t time, uint64_t version)
{
    size_t first = first_ending_after(image, mapping->start), end = first;
    while (end < image->current.count && image->current.items[end].mapping.start < mapping->end)
        end++;
    bool is_known = end > first && contains(&image->current.items[first].mapping, mapping);
    if (mapping->start >= mapping->end || (is_mapped ? is_known : end == first))
        return NULL;
    time = MAX(time, vector_last(&image->changes)->time);
    TRY_ALLOC(vector_reserve(&image->current, image->current.count + 2) &&
              vector_reserve(&image->past, image->past.count + end - first) &&
              vector_push(&image->changes, (struct change){time, version}));

    struct tenure *current = image->current.items, pieces[3];
    size_t count = 0;
    if (end > first && current[first].mapping.start < mapping->start)
        pieces[count++] =
            piece_of(&current[first].mapping, current[first].mapping.start, mapping->start, time);
    if (is_mapped)
        pieces[count++] = piece_of(mapping, mapping->start, mapping->end, time);
    if (end > first && current[end - 1].mapping.end > mapping->end)
        pieces[count++] =
            piece_of(&current[end - 1].mapping, mapping->end, current[end - 1].mapping.end, time);

    for (size_t i = first; i < end; i++) {
        current[i].until = time;
        if (current[i].from < time)
            image->past.items[image->past.count++] = current[i];
    }
    memmove(current + first + count, current + end,
            (image->current.count - end) * sizeof(*current));
    memcpy(current + first, pieces, count * sizeof(*current));
    image->current.count += count - (end - first);
    return NULL;
}

void image_forget(struct image *newest, uint64_t time)
{
    for (struct image *image = newest; image; image = image->older) {
        vector_drop_first(&image->past, first_lasting_beyond(image, time));
        vector_drop_first(&image->changes, changes_until(image, time) - 1);
        if (image->started <= time)
            image_free_chain(TAKE(image->older));
    }
}

const struct mapping *image_find(const struct image *image, uint64_t address, uint64_t time)
{
    if (!image)
        return NULL;
    size_t index = first_ending_after(image, address);
    if (index < image->current.count) {
        const struct tenure *found = &image->current.items[index];
        if (found->mapping.start <= address && found->from <= time)
            return &found->mapping;
    }
    for (size_t i = first_lasting_beyond(image, time); i < image->past.count; i++) {
        const struct tenure *old = &image->past.items[i];
        if (old->mapping.start <= address && address < old->mapping.end)
            return old->from <= time ? &old->mapping : NULL;
    }
    return NULL;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

bool image_visit(const struct image *image, uint64_t time,
                 bool (*visit)(void *context, const struct mapping *mapping), void *context)
{
    if (!image)
        return true;
    AUTO_VECTOR(struct mapping) mappings = {0};
    vector_each(tenure, &image->current)
        if (tenure->from <= time && !vector_push(&mappings, tenure->mapping))
            return false;
    size_t sorted_count = mappings.count;
    for (size_t i = first_lasting_beyond(image, time); i < image->past.count; i++)
        if (image->past.items[i].from <= time &&
            !vector_push(&mappings, image->past.items[i].mapping))
            return false;
    if (mappings.count > sorted_count)
        vector_sort(&mappings, compare_starts);
    vector_each(mapping, &mappings)
        if (!visit(context, mapping))
            return false;
    return true;
}

uint64_t image_version(const struct image *image, uint64_t time)
{
    return image ? image->changes.items[changes_until(image, time) - 1].version : 0;
}
