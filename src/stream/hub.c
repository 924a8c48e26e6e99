#include "stream/hub.h"

#include "base/clock.h"
#include "base/text.h"
#include "stream/address.h"
#include "stream/output.h"
#include "stream/recent_map.h"

#define DEFAULT_BACKLOG_SIZE (16 << 20)
#define MAX_DEFINITIONS_SIZE (256 << 20)

enum stage {
    STAGE_PREPARED,
    STAGE_ACTIVE,
    STAGE_LEAVING, /* its removal is prepared */
    STAGE_REMOVED, /* its thread may still be finishing */
};

struct destination {
    struct destination *next;
    struct hub *hub;
    struct output *output;
    char *name;
    enum stage stage;
    pthread_t thread;
    bool has_thread, has_ended;
    struct usp_error *failure;
    uint64_t last_written, last_progress; /* as hub_find_stalled saw them */
};

struct hub {
    struct hub_core core;
    struct destination *destinations;
    struct recent_map births; /* by segment */
    uint64_t size, samples;
    bool has_started;
    struct usp_error *first_failure;
    pthread_mutex_t dump_mutex;
};

// NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot be parenthesised
#define each_destination(name, hub)                                                                \
    for (struct destination *name = (hub)->destinations; name; name = name->next)
// NOLINTEND(bugprone-macro-parentheses)

static bool takes_chunks(const struct destination *destination)
{
    return destination->output->ending == ENDING_NOT_YET;
}

static bool is_committed(const struct destination *destination)
{
    return destination->stage == STAGE_ACTIVE || destination->stage == STAGE_LEAVING;
}

static bool all_have_failed(const struct hub *hub)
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

/* Consumes the outcome of something that a destination did. */
static void note_outcome(struct destination *destination, struct usp_error *error)
{
    struct hub *hub = destination->hub;
    if (!error || destination->failure) {
        usp_error_free(error);
        return;
    }
    bool was_running = takes_chunks(destination) || destination->stage == STAGE_REMOVED;
    destination->failure = error;
    ask_to_end(destination, ENDING_CUT_SHORT);
    if (hub->first_failure || (was_running && !all_have_failed(hub)))
        observer_notice(hub->core.options.observer, "giving up on %s: %s", destination->name,
                        usp_error_message(error));
    error_keep_first(&hub->first_failure, error_copy(error));
}

static struct usp_error *retain_definition(struct hub *hub, struct chunk *chunk)
{
    if (hub->core.definitions_size > MAX_DEFINITIONS_SIZE)
        return NULL;
    TRY_ALLOC(vector_push(&hub->core.definitions, chunk));
    chunk_retain(chunk);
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

static struct usp_error *put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct hub *hub = CONTAINER_OF(sink, struct hub, core.sink);
    if (chunk->header.kind == CHUNK_END)
        return NULL;
    HOLD(&hub->core.mutex);
    while (must_wait(hub))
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

struct usp_error *hub_new(const struct hub_options *options, struct hub **hub)
{
    if (options->flight_time && (options->rotate_size || options->rotate_time))
        return error_new(USP_ERROR_USAGE, "a flight recorder writes no files to rotate; choose "
                                          "either --flight-recorder or --rotate");
    TRY_ALLOC(*hub = malloc(sizeof(**hub)));
    **hub = (struct hub){
        .core.sink.put = put,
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
    vector_each(chunk, &hub->core.definitions)
        chunk_release(*chunk);
    vector_free(&hub->core.definitions);
    recent_map_free(&hub->births);
    usp_error_free(hub->first_failure);
    free(hub);
}
