#include "base/queue.h"

#include "base/thread.h"

struct queue {
    pthread_mutex_t mutex;
    pthread_cond_t has_room, has_item;
    size_t first, count, capacity;
    bool closed;
    void *items[];
};

struct queue *queue_new(size_t capacity)
{
    struct queue *queue = calloc(1, sizeof(*queue) + capacity * sizeof(void *));
    if (!queue)
        return NULL;
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->has_room, NULL);
    pthread_cond_init(&queue->has_item, NULL);
    queue->capacity = capacity;
    return queue;
}

void queue_free(struct queue *queue)
{
    if (!queue)
        return;
    pthread_cond_destroy(&queue->has_room);
    pthread_cond_destroy(&queue->has_item);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

bool queue_push(struct queue *queue, void *item, uint64_t deadline)
{
    HOLD(&queue->mutex);
    while (queue->count == queue->capacity && !queue->closed)
        if (!deadline || !condition_wait_until(&queue->has_room, &queue->mutex, deadline))
            return false;
    if (queue->closed)
        return false;
    queue->items[(queue->first + queue->count++) % queue->capacity] = item;
    pthread_cond_signal(&queue->has_item);
    return true;
}

void *queue_pop(struct queue *queue, uint64_t deadline)
{
    HOLD(&queue->mutex);
    while (!queue->count)
        if (queue->closed || !deadline ||
            !condition_wait_until(&queue->has_item, &queue->mutex, deadline))
            return NULL;
    void *item = queue->items[queue->first];
    queue->first = (queue->first + 1) % queue->capacity;
    queue->count--;
    pthread_cond_signal(&queue->has_room);
    return item;
}

void queue_close(struct queue *queue)
{
    HOLD(&queue->mutex);
    queue->closed = true;
    pthread_cond_broadcast(&queue->has_room);
    pthread_cond_broadcast(&queue->has_item);
}

bool queue_ended(struct queue *queue)
{
    HOLD(&queue->mutex);
    return queue->closed && !queue->count;
}
