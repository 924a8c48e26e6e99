/* How far the destinations have got. */
#include "base/clock.h"
#include "stream/state.h"

static bool is_working(const struct destination *destination)
{
    return destination->has_thread && !destination->has_ended &&
           (destination->output->is_busy || !takes_chunks(destination));
}

static bool has_work(const struct hub *hub)
{
    each_destination(destination, hub)
        if (is_working(destination))
            return true;
    return false;
}

char *hub_find_stalled(struct hub *hub, uint64_t patience)
{
    HOLD(&hub->core.mutex);
    uint64_t now = clock_now();
    const char *name = NULL;
    each_destination(destination, hub) {
        uint64_t written = destination->output->written;
        if (!is_working(destination) || written != destination->last_written ||
            !destination->last_progress)
            destination->last_progress = now;
        destination->last_written = written;
        if (now - destination->last_progress >= patience)
            name = destination->name;
    }
    return name ? strdup(name) : NULL;
}

bool hub_drain(struct hub *hub, uint64_t deadline)
{
    HOLD(&hub->core.mutex);
    while (has_work(hub))
        if (!condition_wait_until(&hub->core.changed, &hub->core.mutex, deadline))
            return !has_work(hub);
    return true;
}

struct usp_error *hub_get_status(struct hub *hub, struct hub_status *status)
{
    HOLD(&hub->core.mutex);
    *status = (struct hub_status){.size = hub->size, .samples = hub->samples};
    each_destination(destination, hub) {
        if (!is_committed(destination))
            continue;
        TRY_ALLOC(vector_resize(&status->destinations, status->destinations.count + 1));
        struct destination_status *own = vector_last(&status->destinations);
        TRY_ALLOC(own->name = strdup(destination->name));
        own->size = destination->output->written;
        destination->output->type->describe(destination->output, own);
        if (destination->failure) {
            own->state = "failed";
            TRY_ALLOC(own->failure = strdup(usp_error_message(destination->failure)));
        }
    }
    return NULL;
}

void hub_status_free(struct hub_status *status)
{
    vector_each(destination, &status->destinations) {
        free(destination->name);
        free(destination->failure);
    }
    vector_free(&status->destinations);
}

uint64_t hub_size(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    return hub->size;
}

bool hub_has_failed(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    return all_have_failed(hub);
}

bool hub_has_several(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    return hub->destinations && hub->destinations->next;
}
