/* A perf ring for one CPU. Its own event records nothing, so it outlives those that write to it. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/error.h"

struct ring {
    int fd;
    struct perf_event_mmap_page *control; /* NULL if the ring is not open */
    size_t size;
};

/* perf_event_open(2), with the clock that all our events share. Sets errno. */
int perf_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

/* `size` is a power of two. Readers wake when a quarter is filled, or at once if `is_urgent`. */
MUST_USE struct usp_error *ring_open(struct ring *ring, unsigned cpu, size_t size, bool is_urgent);
void ring_close(struct ring *ring);
/* Makes a perf event of the same CPU write here. */
MUST_USE struct usp_error *ring_attach(const struct ring *ring, int event_fd);
size_t ring_unread(const struct ring *ring);
/* Moves the oldest `size` unread bytes to `records`. */
void ring_take(struct ring *ring, void *records, size_t size);

/* Splits the next record off what a ring gave, and returns its body. */
static inline struct cursor next_perf_record(struct cursor *records,
                                             struct perf_event_header *header)
{
    header->type = cursor_u32(records);
    header->misc = cursor_u16(records);
    header->size = cursor_u16(records);
    return cursor_slice(records, header->size - sizeof(*header));
}
