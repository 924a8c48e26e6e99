#include "model/image.h"

#include <string.h>

#include "base/vector.h"
#include "model/range_summary.h"

/* A search of the past consults its summary again after so many tenures. */
#define SEARCH_STRIDE 32

/* A mapping while it lasted. A partly replaced one goes on as new pieces. */
struct tenure {
    struct mapping mapping;
    uint64_t from, until;
};

_Static_assert(offsetof(struct tenure, mapping.end) == offsetof(struct address_range, end),
               "a tenure begins with its range");

struct change {
    uint64_t time, version;
};

/* A child has its parent's until either changes them, which most children never do. */
struct tenures {
    size_t user_count;
    VECTOR(struct tenure) list; /* by address */
};

struct image {
    uint64_t started;
    struct tenures *current;
    VECTOR(struct tenure) past;    /* by `until` */
    VECTOR(struct change) changes; /* by time; never empty */
    struct range_summary past_summary;
};

static void release(struct tenures *tenures)
{
    if (!tenures || --tenures->user_count)
        return;
    vector_free(&tenures->list);
    free(tenures);
}

static struct tenures *tenures_new(size_t room)
{
    AUTO_FREE struct tenures *tenures = calloc(1, sizeof(*tenures));
    if (!tenures || !vector_reserve(&tenures->list, room))
        return NULL;
    tenures->user_count = 1;
    return TAKE(tenures);
}

static bool unshare_tenures(struct image *image)
{
    struct tenures *shared = image->current;
    if (shared->user_count == 1)
        return true;
    struct tenures *own = tenures_new(shared->list.count + 2);
    if (!own)
        return false;
    vector_each(tenure, &shared->list)
        own->list.items[own->list.count++] = *tenure;
    release(shared);
    image->current = own;
    return true;
}

static bool inherit_one(void *context, const struct mapping *mapping)
{
    struct image *child = context;
    return vector_push(&child->current->list, (struct tenure){*mapping, 0, UINT64_MAX});
}

static bool inherit(struct image *child, const struct image *parent, uint64_t time)
{
    if (!parent || vector_last(&parent->changes)->time > time)
        return (child->current = tenures_new(0)) && image_visit(parent, time, inherit_one, child);
    child->current = parent->current;
    child->current->user_count++;
    return true;
}

struct image *image_new(const struct image *parent, uint64_t time, uint64_t version)
{
    struct image *image = calloc(1, sizeof(*image));
    if (!image)
        return NULL;
    if (!inherit(image, parent, time) ||
        !vector_push(&image->changes, (struct change){time, version})) {
        image_free(image);
        return NULL;
    }
    image->started = time;
    return image;
}

void image_free(struct image *image)
{
    release(image->current);
    vector_free(&image->past);
    range_summary_free(&image->past_summary);
    vector_free(&image->changes);
    free(image);
}

uint64_t image_start_time(const struct image *image)
{
    return image->started;
}

static size_t first_ending_after(const struct image *image, uint64_t address)
{
    return vector_partition_point(&image->current->list, each, each->mapping.end <= address);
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

static void summarize_past(struct image *image)
{
    range_summary_extend(&image->past_summary, image->past.items, image->past.count,
                         sizeof(*image->past.items));
}

struct usp_error *image_change(struct image *image, const struct mapping *mapping, bool is_mapped,
                               uint64_t time, uint64_t version)
{
    size_t first = first_ending_after(image, mapping->start), end = first;
    while (end < image->current->list.count &&
           image->current->list.items[end].mapping.start < mapping->end)
        end++;
    bool is_known = end > first && contains(&image->current->list.items[first].mapping, mapping);
    if (mapping->start >= mapping->end || (is_mapped ? is_known : end == first))
        return NULL;
    time = MAX(time, vector_last(&image->changes)->time);
    TRY_ALLOC(unshare_tenures(image) &&
              vector_reserve(&image->current->list, image->current->list.count + 2) &&
              vector_reserve(&image->past, image->past.count + end - first) &&
              vector_push(&image->changes, (struct change){time, version}));

    struct tenure *current = image->current->list.items, pieces[3];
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
            (image->current->list.count - end) * sizeof(*current));
    memcpy(current + first, pieces, count * sizeof(*current));
    image->current->list.count += count - (end - first);
    summarize_past(image);
    return NULL;
}

void image_forget(struct image *image, uint64_t time)
{
    size_t forgotten = first_lasting_beyond(image, time);
    if (forgotten) {
        vector_drop_first(&image->past, forgotten);
        range_summary_free(&image->past_summary);
        summarize_past(image);
    }
    vector_drop_first(&image->changes, changes_until(image, time) - 1);
}

const struct mapping *image_find(const struct image *image, uint64_t address, uint64_t time)
{
    if (!image)
        return NULL;
    size_t index = first_ending_after(image, address);
    if (index < image->current->list.count) {
        const struct tenure *found = &image->current->list.items[index];
        if (found->mapping.start <= address && found->from <= time)
            return &found->mapping;
    }
    for (size_t i = first_lasting_beyond(image, time); i < image->past.count;) {
        i = range_summary_skip(&image->past_summary, i, address);
        for (size_t end = MIN(i + SEARCH_STRIDE, image->past.count); i < end; i++) {
            const struct tenure *old = &image->past.items[i];
            if (old->mapping.start <= address && address < old->mapping.end)
                return old->from <= time ? &old->mapping : NULL;
        }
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
    vector_each(tenure, &image->current->list)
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
