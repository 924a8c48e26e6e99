/*
 * The flight recorder. Time is cut into eras, each of which holds the segments born in it, so that
 * forgetting the oldest era leaves only whole segments.
 */
#include "base/clock.h"
#include "base/quantity.h"
#include "stream/copy_file.h"
#include "stream/output.h"
#include "stream/series.h"

#define ERAS_PER_WINDOW 8
#define MAX_HELD_SIZE (512 << 20)
#define MAX_ERA_SIZE (MAX_HELD_SIZE / ERAS_PER_WINDOW)
/* An era outlives the window by this much, for segments whose writer is slow to end them. */
#define STRAGGLER_TIME (15 * NS_PER_SECOND)

struct era {
    uint64_t first_birth;
    uint64_t start_time, last_use;
    struct backlog chunks;
};

struct flight_output {
    struct output output;
    struct place place;
    struct series series;
    VECTOR(struct era) eras; /* oldest first; never empty after joining */
    uint64_t joined;
    uint64_t file_count;
    bool has_overflowed;
    struct gaps gaps; /* chunks whose era was forgotten */
};

static struct flight_output *self_of(struct output *output)
{
    return CONTAINER_OF(output, struct flight_output, output);
}

static size_t held_size(const struct flight_output *self)
{
    size_t size = 0;
    vector_each(era, &self->eras)
        size += era->chunks.size;
    return size;
}

static struct usp_error *start_era(struct flight_output *self)
{
    uint64_t now = clock_now();
    struct era era = {hub_core_restart(self->output.core), .start_time = now, .last_use = now};
    TRY_ALLOC(vector_push(&self->eras, era));
    return NULL;
}

static void forget_old_eras(struct flight_output *self, uint64_t now)
{
    const struct hub_options *options = &self->output.core->options;
    struct era *eras = self->eras.items;
    while (self->eras.count > 1) {
        if (now - eras[0].last_use <= MAX(options->flight_time, STRAGGLER_TIME)) {
            if (held_size(self) <= MAX_HELD_SIZE)
                break;
            if (!self->has_overflowed && now - eras[0].last_use <= options->flight_time) {
                observer_notice(options->observer,
                                "the flight recorder is full at %s, and holds less time than "
                                "asked; lower the rate or --flight-recorder",
                                format_size(MAX_HELD_SIZE).text);
                self->has_overflowed = true;
            }
        }
        backlog_free(&eras[0].chunks);
        memmove(eras, eras + 1, --self->eras.count * sizeof(*eras));
    }
}

static struct usp_error *join(struct output *output)
{
    struct flight_output *self = self_of(output);
    TRY(start_era(self));
    self->joined = self->eras.items[0].first_birth;
    return NULL;
}

static struct usp_error *hold(struct flight_output *self, struct delivery delivery, uint64_t now)
{
    for (size_t i = self->eras.count; i--;) {
        struct era *era = &self->eras.items[i];
        if (delivery.birth >= era->first_birth) {
            era->last_use = now;
            return backlog_push_chunk(&era->chunks, delivery.chunk);
        }
    }
    return gaps_add_chunk(&self->gaps, delivery.chunk);
}

static struct usp_error *offer(struct output *output, struct delivery delivery)
{
    struct flight_output *self = self_of(output);
    if (delivery.birth < self->joined || chunk_is_definition(delivery.chunk->header.kind))
        return NULL;
    uint64_t now = clock_now();
    TRY(hold(self, delivery, now));
    const struct era *newest = vector_last(&self->eras);
    if (now - newest->start_time >= output->core->options.flight_time / ERAS_PER_WINDOW ||
        newest->chunks.size >= MAX_ERA_SIZE)
        TRY(start_era(self));
    forget_old_eras(self, now);
    return NULL;
}

static struct usp_error *take_snapshot(struct flight_output *self, struct backlog *snapshot)
{
    struct hub_core *core = self->output.core;
    HOLD(&core->mutex);
    uint64_t now = clock_now();
    TRY(hub_core_replay(core, core->definitions.count, snapshot));
    vector_each(era, &self->eras) {
        if (now - era->last_use > core->options.flight_time)
            continue;
        for (struct backlog_entry *entry = era->chunks.first; entry; entry = entry->next)
            TRY(backlog_push(snapshot, *entry));
    }
    self->file_count++;
    return gaps_report(&self->gaps, snapshot);
}

/* Takes the descriptor over. */
static struct usp_error *write_window(struct flight_output *self, int fd, bool is_whole)
{
    struct copy_file copy = {.fd = fd, .name = self->output.name, .written = &self->output.written};
    CLEANUP(backlog_free) struct backlog snapshot = {0};
    struct usp_error *error = take_snapshot(self, &snapshot);
    if (!error)
        error = copy_file_begin(&copy);
    while (!error && snapshot.first) {
        AUTO(chunk) *chunk = backlog_pop(&snapshot).delivery.chunk;
        error = copy_file_put(&copy, chunk);
    }
    if (!error)
        error = copy_file_end(&copy, is_whole);
    auto_close(&copy.fd);
    return error;
}

static struct usp_error *write_dump(struct flight_output *self, struct file_name *name)
{
    int fd;
    *name = series_next_name(&self->series);
    TRY(place_create(&self->place, name->text, &fd));
    TRY(write_window(self, fd, true));
    TRY(series_finish(&self->series, name));
    series_trim(&self->series, 0);
    return NULL;
}

/* A dump that fails leaves the flight recorder running. */
static void answer_dump(struct flight_output *self)
{
    struct hub_core *core = self->output.core;
    struct file_name name;
    struct usp_error *error = write_dump(self, &name);
    HOLD(&core->mutex);
    if (!error)
        buffer_printf(&core->dump_paths, "%s%.*s%s", core->dump_paths.size ? ", " : "",
                      (int)(self->place.name - self->place.path), self->place.path, name.text);
    error_keep_first(&core->dump_failure, error);
    self->output.dump_is_wanted = false;
    pthread_cond_broadcast(&core->changed);
}

/* ENDING_NOT_YET when a dump is wanted. */
static enum ending wait_for_work(struct output *output)
{
    HOLD(&output->core->mutex);
    while (!output->dump_is_wanted && output->ending == ENDING_NOT_YET)
        pthread_cond_wait(&output->core->changed, &output->core->mutex);
    return output->dump_is_wanted ? ENDING_NOT_YET : output->ending;
}

static struct usp_error *run(struct output *output)
{
    struct flight_output *self = self_of(output);
    enum ending ending;
    while ((ending = wait_for_work(output)) == ENDING_NOT_YET)
        answer_dump(self);
    int fd;
    TRY(place_replace(&self->place, &fd));
    return write_window(self, fd, ending == ENDING_WHOLE);
}

static void describe(struct output *output, struct destination_status *status)
{
    const struct flight_output *self = self_of(output);
    status->state = "holding";
    status->is_file = true;
    status->backlog = held_size(self);
    status->missed = self->gaps.samples;
    status->files = self->file_count;
}

static void destroy(struct output *output)
{
    struct flight_output *self = self_of(output);
    vector_each(era, &self->eras)
        backlog_free(&era->chunks);
    vector_free(&self->eras);
    gaps_free(&self->gaps);
    series_free(&self->series);
    place_close(&self->place);
    free(self);
}

struct usp_error *flight_output_new(struct place *place, const struct hub_options *options,
                                    struct output **output)
{
    static const struct output_type type = {
        .run = run,
        .destroy = destroy,
        .join = join,
        .offer = offer,
        .describe = describe,
        .can_dump = true,
    };
    TRY(series_check(place));
    struct flight_output *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct flight_output){
        .output.type = &type,
        .place = *place,
        .series = {.place = &self->place, .keep = options->keep},
    };
    *place = NO_PLACE;
    *output = &self->output;
    return NULL;
}
