/* Hands chunks, and the requests to rotate and to dump, to the destinations. */
#include "base/quantity.h"
#include "stream/state.h"

#define MAX_DEFINITIONS_SIZE (256 << 20)

/*
 * Keeps a copy, whose first reference is never released. A small chunk that stayed where it was
 * made would pin a page of the heap, each second another.
 */
static struct usp_error *retain_definition(struct hub *hub, const struct chunk *chunk)
{
    if (hub->core.definitions_size > MAX_DEFINITIONS_SIZE)
        return NULL;
    struct chunk *copy = arena_alloc(&hub->definition_storage, sizeof(*chunk) + chunk->size);
    TRY_ALLOC(copy && vector_push(&hub->core.definitions, copy));
    *copy = (struct chunk){1, chunk->header, chunk->size};
    memcpy(copy->bytes, chunk->bytes, chunk->size);
    hub->core.definitions_size += sizeof(*chunk) + chunk->size;
    if (hub->core.definitions_size > MAX_DEFINITIONS_SIZE)
        observer_notice(hub->core.options.observer,
                        "names have reached %s: files and subscribers that start from now on "
                        "will lack some; restart the recording to cure that",
                        format_size(MAX_DEFINITIONS_SIZE).text);
    return NULL;
}

static struct usp_error *find_birth(struct hub *hub, const struct chunk *chunk, uint64_t *birth)
{
    *birth = hub->core.next_number++;
    if (!chunk_has_samples(chunk->header.kind))
        return NULL;
    uint64_t *known = recent_map_value(&hub->births, segment_key(&chunk->header));
    TRY_ALLOC(known);
    if (!*known || chunk->header.sequence == 0)
        *known = *birth;
    *birth = *known;
    return NULL;
}

/* Not for one that is leaving, or a stalled one could never be removed. */
static bool must_wait(const struct hub *hub)
{
    each_destination(destination, hub)
        if (destination->stage == STAGE_ACTIVE && takes_chunks(destination) &&
            destination->output->is_full)
            return true;
    return false;
}

struct usp_error *hub_put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct hub *hub = CONTAINER_OF(sink, struct hub, core.sink);
    if (chunk->header.kind == CHUNK_END)
        return NULL;
    HOLD(&hub->core.mutex);
    while (!hub->core.never_waits && must_wait(hub))
        pthread_cond_wait(&hub->core.changed, &hub->core.mutex);
    if (all_have_failed(hub))
        return error_copy(hub->first_failure);
    struct delivery delivery = {.chunk = chunk};
    TRY(find_birth(hub, chunk, &delivery.birth));
    each_destination(destination, hub) {
        struct output *output = destination->output;
        if (takes_chunks(destination))
            note_outcome(destination, output->type->offer(output, delivery));
    }
    hub->size += chunk->size;
    hub->samples += chunk_has_samples(chunk->header.kind) ? chunk->header.count : 0;
    pthread_cond_broadcast(&hub->core.changed);
    /* Last, or a file that this chunk started would get it twice. */
    return chunk_is_definition(chunk->header.kind) ? retain_definition(hub, chunk) : NULL;
}

void hub_never_wait(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    hub->core.never_waits = true;
}

uint64_t hub_unsettled(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    return hub->core.unsettled;
}

void hub_settle(struct hub *hub, uint64_t ticket)
{
    HOLD(&hub->core.mutex);
    if (hub->core.unsettled == ticket)
        hub->core.unsettled = 0;
    each_destination(destination, hub) {
        struct output *output = destination->output;
        if (takes_chunks(destination) && output->type->settle)
            note_outcome(destination, output->type->settle(output, ticket));
    }
    pthread_cond_broadcast(&hub->core.changed);
}

struct usp_error *hub_rotate(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    bool any = false;
    each_destination(destination, hub) {
        struct output *output = destination->output;
        if (is_committed(destination) && takes_chunks(destination) && output->type->rotate) {
            TRY(output->type->rotate(output));
            any = true;
        }
    }
    return any ? NULL : error_new(USP_ERROR_USAGE, "no file is being written, so none can rotate");
}

static bool dump_is_under_way(const struct hub *hub)
{
    each_destination(destination, hub)
        if (destination->output->dump_is_wanted && !destination->has_ended)
            return true;
    return false;
}

static struct usp_error *dump(struct hub *hub, char **paths)
{
    struct hub_core *core = &hub->core;
    HOLD(&core->mutex);
    each_destination(destination, hub)
        if (is_committed(destination) && takes_chunks(destination))
            destination->output->dump_is_wanted = destination->output->type->can_dump;
    if (!dump_is_under_way(hub))
        return error_new(USP_ERROR_USAGE, "there is no flight recorder to dump; start with "
                                          "--flight-recorder SECONDS and a file");
    pthread_cond_broadcast(&core->changed);
    while (dump_is_under_way(hub))
        pthread_cond_wait(&core->changed, &core->mutex);
    CLEANUP(buffer_free) struct buffer written = core->dump_paths;
    core->dump_paths = (struct buffer){0};
    TRY(TAKE(core->dump_failure));
    TRY_ALLOC(!written.failed && (*paths = strdup(buffer_text(&written))));
    return NULL;
}

struct usp_error *hub_dump(struct hub *hub, char **paths)
{
    HOLD(&hub->dump_mutex);
    return dump(hub, paths);
}
