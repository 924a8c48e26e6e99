/* How destinations come, fail and go. */
#include "base/clock.h"
#include "stream/address.h"
#include "stream/state.h"

#define DEFAULT_BACKLOG_SIZE (16 << 20)

bool all_have_failed(const struct hub *hub)
{
    bool any = false;
    each_destination(destination, hub) {
        if (is_committed(destination) && !destination->failure)
            return false;
        any |= is_committed(destination);
    }
    return any;
}

static void ask_to_end(struct destination *destination, enum ending ending)
{
    struct output *output = destination->output;
    if (takes_chunks(destination))
        output->ending = ending;
    if (output->type->wake)
        output->type->wake(output);
    pthread_cond_broadcast(&output->core->changed);
}

/* The first of several can fail before the rest are committed. */
static bool others_go_on(const struct hub *hub)
{
    each_destination(destination, hub)
        if (destination->stage == STAGE_PREPARED && !destination->failure)
            return true;
    return !all_have_failed(hub);
}

void note_outcome(struct destination *destination, struct usp_error *error)
{
    struct hub *hub = destination->hub;
    if (!error || destination->failure) {
        usp_error_free(error);
        return;
    }
    bool was_running = takes_chunks(destination) || destination->stage == STAGE_REMOVED;
    destination->failure = error;
    ask_to_end(destination, ENDING_CUT_SHORT);
    if (hub->first_failure || (was_running && others_go_on(hub)))
        observer_notice(hub->core.options.observer, "giving up on %s: %s", destination->name,
                        usp_error_message(error));
    error_keep_first(&hub->first_failure, error_copy(error));
}

struct usp_error *hub_new(const struct hub_options *options, struct hub **hub)
{
    if (options->flight_time && (options->rotate_size || options->rotate_time))
        return error_new(USP_ERROR_USAGE, "a flight recorder writes no files to rotate; choose "
                                          "either --flight-recorder or --rotate");
    TRY_ALLOC(*hub = malloc(sizeof(**hub)));
    **hub = (struct hub){
        .core.sink.put = hub_put,
        .core.options = *options,
        .core.mutex = PTHREAD_MUTEX_INITIALIZER,
        .core.changed = PTHREAD_COND_INITIALIZER,
        .core.next_number = 1,
        .size = SPOOL_FILE_HEADER_SIZE,
        .dump_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!options->backlog_size)
        (*hub)->core.options.backlog_size = DEFAULT_BACKLOG_SIZE;
    return NULL;
}

struct chunk_sink *hub_sink(struct hub *hub)
{
    return &hub->core.sink;
}

static void destination_free(struct destination *destination)
{
    if (destination->has_thread)
        pthread_join(destination->thread, NULL);
    if (destination->output) {
        free(destination->output->identity);
        destination->output->type->destroy(destination->output);
    }
    usp_error_free(destination->failure);
    free(destination->name);
    free(destination);
}
DEFINE_AUTO(destination, destination_free)

static struct destination *unlink_finished(struct hub *hub)
{
    HOLD(&hub->core.mutex);
    for (struct destination **link = &hub->destinations; *link; link = &(*link)->next) {
        struct destination *destination = *link;
        if (destination->stage == STAGE_REMOVED &&
            (destination->has_ended || !destination->has_thread)) {
            *link = destination->next;
            return destination;
        }
    }
    return NULL;
}

static void free_finished(struct hub *hub)
{
    for (struct destination *destination; (destination = unlink_finished(hub));)
        destination_free(destination);
}

/* Only the thread that changes destinations calls this, so it needs no mutex. */
static struct destination *find_destination(struct hub *hub, const char *name, const char *identity)
{
    each_destination(destination, hub) {
        const char *own = destination->output->identity;
        if (destination->stage != STAGE_REMOVED &&
            (!strcmp(destination->name, name) || (identity && own && !strcmp(own, identity))))
            return destination;
    }
    return NULL;
}

static struct usp_error *refuse_repeat(struct hub *hub, const char *name, const char *identity)
{
    if (find_destination(hub, name, identity))
        return error_new(USP_ERROR_USAGE, "%s is a destination already; name each once", name);
    return NULL;
}

struct usp_error *hub_prepare(struct hub *hub, const char *address)
{
    AUTO(destination) *destination = calloc(1, sizeof(*destination));
    TRY_ALLOC(destination && (destination->name = address_without_secrets(address)));
    destination->hub = hub;
    TRY(refuse_repeat(hub, destination->name, NULL));
    TRY(output_new(address, &hub->core.options, !hub->has_started, &destination->output));
    struct output *output = destination->output;
    TRY(refuse_repeat(hub, destination->name, output->identity));
    output->core = &hub->core;
    output->name = destination->name;
    HOLD(&hub->core.mutex);
    if (output->type->join)
        TRY(output->type->join(output));
    struct destination **link = &hub->destinations;
    while (*link)
        link = &(*link)->next;
    *link = TAKE(destination);
    return NULL;
}

struct usp_error *hub_prepare_removal(struct hub *hub, const char *address)
{
    AUTO_FREE char *name = address_without_secrets(address);
    TRY_ALLOC(name);
    struct destination *destination = find_destination(hub, name, NULL);
    if (!destination || destination->stage != STAGE_ACTIVE)
        return error_new(USP_ERROR_NOT_FOUND, "%s is not a destination; spell it as status does",
                         name);
    HOLD(&hub->core.mutex);
    destination->stage = STAGE_LEAVING;
    pthread_cond_broadcast(&hub->core.changed);
    return NULL;
}

static void *run_destination(void *argument)
{
    struct destination *destination = argument;
    struct output *output = destination->output;
    struct usp_error *error = output->type->run(output);
    HOLD(&output->core->mutex);
    note_outcome(destination, error);
    destination->has_ended = true;
    pthread_cond_broadcast(&output->core->changed);
    return NULL;
}

static struct usp_error *start_destination(struct destination *destination)
{
    struct output *output = destination->output;
    if (output->type->commit)
        TRY(output->type->commit(output));
    HOLD(&output->core->mutex);
    TRY(thread_start(&destination->thread, "usp-output", run_destination, destination));
    destination->has_thread = true;
    destination->stage = STAGE_ACTIVE;
    return NULL;
}

/* Moves every destination at one stage to another. */
static void advance(struct hub *hub, enum stage from, enum stage to, enum ending ending)
{
    HOLD(&hub->core.mutex);
    each_destination(destination, hub) {
        if (destination->stage != from)
            continue;
        destination->stage = to;
        if (ending != ENDING_NOT_YET)
            ask_to_end(destination, ending);
    }
}

struct usp_error *hub_commit(struct hub *hub)
{
    each_destination(destination, hub) {
        struct usp_error *error =
            destination->stage == STAGE_PREPARED ? start_destination(destination) : NULL;
        if (error) {
            hub_abort(hub);
            return error;
        }
    }
    hub->has_started = true;
    advance(hub, STAGE_LEAVING, STAGE_REMOVED, ENDING_WHOLE);
    free_finished(hub);
    return NULL;
}

void hub_abort(struct hub *hub)
{
    advance(hub, STAGE_PREPARED, STAGE_REMOVED, ENDING_CUT_SHORT);
    advance(hub, STAGE_LEAVING, STAGE_ACTIVE, ENDING_NOT_YET);
    free_finished(hub);
}

static struct usp_error *end_all(struct hub *hub, enum ending ending)
{
    hub_abort(hub);
    advance(hub, STAGE_ACTIVE, STAGE_ACTIVE, ending);
    hub_drain(hub, NO_DEADLINE);
    HOLD(&hub->core.mutex);
    return hub->first_failure ? error_copy(hub->first_failure) : NULL;
}

struct usp_error *hub_close(struct hub *hub)
{
    return end_all(hub, ENDING_WHOLE);
}

struct usp_error *hub_close_unfinished(struct hub *hub)
{
    return end_all(hub, ENDING_CUT_SHORT);
}

void hub_free(struct hub *hub)
{
    if (!hub)
        return;
    error_discard(hub_close_unfinished(hub));
    advance(hub, STAGE_ACTIVE, STAGE_REMOVED, ENDING_NOT_YET);
    free_finished(hub);
    arena_free(&hub->definition_storage);
    vector_free(&hub->core.definitions);
    recent_map_free(&hub->births);
    usp_error_free(hub->first_failure);
    free(hub);
}
