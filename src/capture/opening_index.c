#include "capture/opening_index.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/clock.h"

#define KEPT_AFTER_CLOSING (30 * NS_PER_SECOND)

struct indexed_opening {
    uint64_t id;
    struct opening opening;
    uint64_t expires;
};

struct opening_index {
    pthread_mutex_t mutex;
    VECTOR(struct indexed_opening) entries; /* by id: the kernel gives them out in rising order */
};

struct opening_index *opening_index_new(void)
{
    struct opening_index *index = malloc(sizeof(*index));
    if (index)
        *index = (struct opening_index){PTHREAD_MUTEX_INITIALIZER};
    return index;
}

void opening_index_free(struct opening_index *index)
{
    if (index)
        vector_free(&index->entries);
    free(index);
}

struct usp_error *opening_index_add(struct opening_index *index, int perf_fd,
                                    struct opening opening)
{
    struct indexed_opening entry = {.opening = opening, .expires = NO_DEADLINE};
    if (ioctl(perf_fd, PERF_EVENT_IOC_ID, &entry.id))
        return error_system(errno, "cannot get the id of a perf event");
    HOLD(&index->mutex);
    TRY_ALLOC(vector_push(&index->entries, entry));
    return NULL;
}

void opening_index_retire(struct opening_index *index, uint32_t attachment)
{
    HOLD(&index->mutex);
    uint64_t now = clock_now();
    size_t kept = 0;
    vector_each(entry, &index->entries) {
        if (entry->opening.attachment == attachment)
            entry->expires = now + KEPT_AFTER_CLOSING;
        if (entry->expires > now)
            index->entries.items[kept++] = *entry;
    }
    index->entries.count = kept;
}

bool opening_index_find(struct opening_index *index, uint64_t id, struct opening *opening)
{
    HOLD(&index->mutex);
    size_t at = vector_partition_point(&index->entries, entry, entry->id < id);
    if (at == index->entries.count || index->entries.items[at].id != id)
        return false;
    *opening = index->entries.items[at].opening;
    return true;
}

struct usp_error *note_throttle(struct capture *capture, uint32_t type, struct cursor body, int cpu)
{
    struct note note = {type == PERF_RECORD_THROTTLE ? NOTE_THROTTLE : NOTE_UNTHROTTLE,
                        cursor_u64(&body), NOTE_ANY_EVENT, cpu};
    struct opening opening;
    if (opening_index_find(capture->openings, cursor_u64(&body), &opening))
        note.event = opening.event;
    return capture->consumer.note(capture->consumer.context, &note);
}
