#include "capture/closer.h"

#include "base/clock.h"

#define BACKLOG 4096

static void *close_all(void *queue)
{
    for (int *fd; (fd = queue_pop(queue, NO_DEADLINE)); free(fd))
        close(*fd);
    return NULL;
}

static bool start(struct closer *closer)
{
    AUTO(queue) *queue = queue_new(BACKLOG);
    if (!queue || error_discard(thread_start(&closer->thread, "usp-closer", close_all, queue)))
        return false;
    closer->queue = TAKE(queue);
    return true;
}

void closer_close(struct closer *closer, int fd)
{
    int *item = closer->queue || start(closer) ? malloc(sizeof(*item)) : NULL;
    if (item)
        *item = fd;
    if (item && queue_push(closer->queue, item, NO_DEADLINE))
        return;
    free(item);
    close(fd);
}

void closer_finish(struct closer *closer)
{
    if (!closer->queue)
        return;
    queue_close(closer->queue);
    pthread_join(closer->thread, NULL);
    queue_free(TAKE(closer->queue));
}
