/*
 * Files, pipes and devices. A file rotates by births: segments born before the cut go on into the
 * old file and later ones into the new, while definitions go to both.
 */
#include "base/clock.h"
#include "base/quantity.h"
#include "stream/copy_file.h"
#include "stream/feed.h"
#include "stream/series.h"

#define QUEUE_SIZE (8 << 20)
/* How long a rotated file waits for more when the producer does not settle it. */
#define QUIET_TIME (15 * NS_PER_SECOND)
/* Rotation is put off while this many files are open. */
#define MAX_OPEN_FILES 64

enum step {
    STEP_CUT,    /* at the entry's birth; the argument is the number of definitions so far */
    STEP_SETTLE, /* the argument is a ticket */
};

struct open_file {
    struct copy_file copy;
    uint64_t first_birth;
    uint64_t last_use;
    int64_t open_segments;
    struct file_name name; /* once it is rotated out */
};

struct file_output {
    struct output output;
    struct place place;                 /* none for a pipe */
    struct feed feed;                   /* has gaps only if the hub never waits */
    uint64_t started_count, open_count; /* of files, cuts still in the queue included */
    uint64_t missed;
    struct {
        uint64_t first_birth, start_time;
        uint64_t size; /* without the definitions at its head */
        bool has_records;
    } newest;

    /* The thread's own. */
    VECTOR(struct open_file) files; /* oldest first; the last has the plain name */
    uint64_t settled;               /* the names of all samples born before this have come */
    struct series series;
    struct gaps gaps;
};

static struct file_output *self_of(struct output *output)
{
    return CONTAINER_OF(output, struct file_output, output);
}

static struct usp_error *enqueue(struct file_output *self, struct backlog_entry entry)
{
    TRY(backlog_push(&self->feed.queue, entry));
    self->output.is_busy = true;
    self->output.is_full = self->feed.queue.size >= QUEUE_SIZE;
    return NULL;
}

static void start_newest(struct file_output *self, uint64_t first_birth)
{
    self->newest = (typeof(self->newest)){.first_birth = first_birth, .start_time = clock_now()};
    self->started_count++;
    self->open_count++;
}

static struct usp_error *join(struct output *output)
{
    struct file_output *self = self_of(output);
    TRY(feed_join(&self->feed, output->core));
    self->feed.gaps.blames_disk = self->gaps.blames_disk = true;
    start_newest(self, self->feed.joined);
    output->is_busy = true;
    return NULL;
}

static struct usp_error *rotate(struct output *output)
{
    struct file_output *self = self_of(output);
    struct hub_core *core = output->core;
    TRY(series_check(&self->place));
    if (self->open_count == MAX_OPEN_FILES)
        return error_new(USP_ERROR_LIMIT, "%d files of %s are unfinished; rotate less often",
                         MAX_OPEN_FILES, output->name);
    uint64_t birth = hub_core_restart(core);
    TRY(enqueue(self, (struct backlog_entry){.delivery.birth = birth,
                                             .step = STEP_CUT,
                                             .argument = core->definitions.count}));
    start_newest(self, birth);
    core->unsettled = birth;
    pthread_cond_broadcast(&core->changed);
    return NULL;
}

/* When the newest file has had its share. A file with nothing in it never has. */
static uint64_t rotation_deadline(const struct file_output *self)
{
    const struct hub_options *options = &self->output.core->options;
    if (!self->output.type->rotate || !self->newest.has_records ||
        self->open_count == MAX_OPEN_FILES || self->output.ending != ENDING_NOT_YET)
        return NO_DEADLINE;
    if (options->rotate_size && self->newest.size >= options->rotate_size)
        return 0;
    return options->rotate_time ? self->newest.start_time + options->rotate_time : NO_DEADLINE;
}

static struct usp_error *rotate_if_due(struct file_output *self)
{
    return rotation_deadline(self) <= clock_now() ? rotate(&self->output) : NULL;
}

static struct usp_error *enqueue_or_drop(struct file_output *self, struct delivery delivery)
{
    const struct hub_options *options = &self->output.core->options;
    bool had_gap = self->feed.is_behind || self->feed.resumed;
    self->output.is_busy = true;
    TRY(feed_offer(&self->feed, delivery));
    if (self->feed.is_behind && !had_gap)
        observer_notice(options->observer,
                        "the copy in '%s' is %s behind, and loses samples until it catches up",
                        self->output.name, format_size(options->backlog_size).text);
    return NULL;
}

static struct usp_error *offer(struct output *output, struct delivery delivery)
{
    struct file_output *self = self_of(output);
    if (delivery.birth < self->feed.joined)
        return NULL;
    size_t queued = self->feed.queue.size;
    TRY(output->core->never_waits ? enqueue_or_drop(self, delivery)
                                  : enqueue(self, (struct backlog_entry){.delivery = delivery}));
    /* Neither a definition nor a dropped chunk adds to the queue's size, or to a file's share. */
    if (self->feed.queue.size == queued || delivery.birth < self->newest.first_birth)
        return NULL;
    self->newest.size += delivery.chunk->size;
    self->newest.has_records = true;
    return rotate_if_due(self);
}

static struct usp_error *settle(struct output *output, uint64_t ticket)
{
    return enqueue(self_of(output),
                   (struct backlog_entry){.step = STEP_SETTLE, .argument = ticket});
}

static struct usp_error *add_file(struct file_output *self, int *fd, uint64_t first_birth)
{
    TRY_ALLOC(vector_reserve(&self->files, self->files.count + 1));
    self->files.items[self->files.count++] = (struct open_file){
        .copy = {.fd = take_fd(fd), .written = &self->output.written},
        .first_birth = first_birth,
    };
    return NULL;
}

static struct usp_error *begin_newest_file(struct file_output *self)
{
    struct copy_file *copy = &vector_last(&self->files)->copy;
    copy->name = strcmp(self->output.name, "-") ? self->output.name : "to standard output";
    return copy_file_begin(copy);
}

static struct usp_error *write_to_newest_file(struct file_output *self, struct backlog *chunks)
{
    while (chunks->first) {
        AUTO(chunk) *chunk = backlog_pop(chunks).delivery.chunk;
        TRY(copy_file_put(&vector_last(&self->files)->copy, chunk));
    }
    return NULL;
}

static struct usp_error *find_definitions(struct hub_core *core, size_t count,
                                          struct backlog *definitions)
{
    HOLD(&core->mutex);
    return hub_core_replay(core, count, definitions);
}

static struct usp_error *report_gaps(struct file_output *self)
{
    CLEANUP(backlog_free) struct backlog notes = {0};
    TRY(gaps_report(&self->gaps, &notes));
    return write_to_newest_file(self, &notes);
}

static struct usp_error *cut(struct file_output *self, uint64_t birth, size_t definition_count)
{
    TRY(report_gaps(self));
    struct open_file *old = vector_last(&self->files);
    old->name = series_next_name(&self->series);
    old->last_use = clock_now();
    TRY(place_rename(&self->place, self->place.name, old->name.text));
    AUTO_CLOSE int fd = -1;
    TRY(place_create(&self->place, self->place.name, &fd));
    TRY(add_file(self, &fd, birth));
    series_trim(&self->series, self->files.count);
    CLEANUP(backlog_free) struct backlog definitions = {0};
    TRY(find_definitions(self->output.core, definition_count, &definitions));
    TRY(begin_newest_file(self));
    return write_to_newest_file(self, &definitions);
}

static struct usp_error *finish_oldest_file(struct file_output *self, bool is_whole)
{
    struct open_file *files = self->files.items;
    TRY(copy_file_end(&files[0].copy, is_whole));
    TRY(series_finish(&self->series, &files[0].name));
    memmove(files, files + 1, --self->files.count * sizeof(*files));
    series_trim(&self->series, self->files.count);
    HOLD(&self->output.core->mutex);
    self->open_count--;
    return NULL;
}

static struct usp_error *write_chunk(struct file_output *self, struct delivery delivery)
{
    if (chunk_is_definition(delivery.chunk->header.kind)) {
        vector_each(file, &self->files)
            TRY(copy_file_put(&file->copy, delivery.chunk));
        return NULL;
    }
    for (size_t i = self->files.count; i--;) {
        struct open_file *file = &self->files.items[i];
        /* The count of a gap has no birth, and goes to the newest file. */
        if (!delivery.birth || delivery.birth >= file->first_birth) {
            const struct chunk_header *header = &delivery.chunk->header;
            if (chunk_has_samples(header->kind))
                file->open_segments += (header->sequence == 0) - header->ends_segment;
            file->last_use = clock_now();
            return copy_file_put(&file->copy, delivery.chunk);
        }
    }
    /* The start of its segment is in a file that is finished. */
    return gaps_add_chunk(&self->gaps, delivery.chunk);
}

static struct usp_error *process(struct file_output *self, struct backlog_entry entry)
{
    AUTO(chunk) *chunk = entry.delivery.chunk;
    if (chunk)
        TRY(write_chunk(self, entry.delivery));
    else if (entry.step == STEP_CUT)
        TRY(cut(self, entry.delivery.birth, entry.argument));
    else
        self->settled = MAX(self->settled, entry.argument);
    while (self->files.count > 1 && self->files.items[1].first_birth <= self->settled &&
           self->files.items[0].open_segments <= 0)
        TRY(finish_oldest_file(self, true));
    return NULL;
}

static uint64_t quiet_deadline(const struct file_output *self)
{
    return self->files.count > 1 ? self->files.items[0].last_use + QUIET_TIME : NO_DEADLINE;
}

/* Waits for the next entry, unless the output ends or the oldest file falls quiet first. */
static struct usp_error *next_entry(struct file_output *self, struct backlog_entry *entry,
                                    bool *found, enum ending *ending)
{
    struct output *output = &self->output;
    struct hub_core *core = output->core;
    HOLD(&core->mutex);
    self->missed = self->gaps.samples;
    TRY(feed_catch_up(&self->feed));
    while (!self->feed.queue.first && output->ending == ENDING_NOT_YET &&
           clock_now() < quiet_deadline(self)) {
        if (output->is_busy)
            pthread_cond_broadcast(&core->changed);
        output->is_busy = false;
        condition_wait_until(&core->changed, &core->mutex,
                             MIN(rotation_deadline(self), quiet_deadline(self)));
        TRY(feed_catch_up(&self->feed));
        TRY(rotate_if_due(self));
    }
    *ending = output->ending;
    *found = self->feed.queue.first != NULL;
    if (*found)
        *entry = backlog_pop(&self->feed.queue);
    if (output->is_full && self->feed.queue.size < QUEUE_SIZE / 2) {
        output->is_full = false;
        pthread_cond_broadcast(&core->changed);
    }
    return NULL;
}

static struct usp_error *write_until_end(struct file_output *self)
{
    TRY(begin_newest_file(self));
    enum ending ending;
    for (;;) {
        struct backlog_entry entry;
        bool found;
        TRY(next_entry(self, &entry, &found, &ending));
        if (found)
            TRY(process(self, entry));
        else if (ending == ENDING_NOT_YET)
            TRY(finish_oldest_file(self, true));
        else
            break;
    }
    while (self->files.count > 1)
        TRY(finish_oldest_file(self, ending == ENDING_WHOLE));
    TRY(report_gaps(self));
    return copy_file_end(&self->files.items[0].copy, ending == ENDING_WHOLE);
}

static void close_files(struct file_output *self)
{
    vector_each(file, &self->files)
        auto_close(&file->copy.fd);
}

static struct usp_error *run(struct output *output)
{
    struct file_output *self = self_of(output);
    struct usp_error *error = write_until_end(self);
    close_files(self);
    HOLD(&output->core->mutex);
    backlog_free(&self->feed.queue);
    if (self->feed.gaps.samples && !error)
        observer_notice(output->core->options.observer,
                        "the copy in '%s' lacks %s samples; raise --backlog, or use a faster disk",
                        output->name, format_count(self->feed.gaps.samples).text);
    return error;
}

static struct usp_error *commit(struct output *output)
{
    struct file_output *self = self_of(output);
    AUTO_CLOSE int fd = -1;
    TRY(place_replace(&self->place, &fd));
    return add_file(self, &fd, 0);
}

static void describe(struct output *output, struct destination_status *status)
{
    const struct file_output *self = self_of(output);
    status->state = "writing";
    status->is_file = self->place.path != NULL;
    status->backlog = self->feed.queue.size;
    status->missed = self->missed + self->feed.gaps.samples;
    status->files = status->is_file ? self->started_count : 0;
}

static void destroy(struct output *output)
{
    struct file_output *self = self_of(output);
    close_files(self);
    vector_free(&self->files);
    feed_free(&self->feed);
    gaps_free(&self->gaps);
    series_free(&self->series);
    place_close(&self->place);
    free(self);
}

struct usp_error *file_output_new(struct place *place, const struct hub_options *options,
                                  struct output **output)
{
    static const struct output_type type = {
        .commit = commit,
        .run = run,
        .destroy = destroy,
        .join = join,
        .offer = offer,
        .describe = describe,
        .rotate = rotate,
        .settle = settle,
    };
    if (options->rotate_size || options->rotate_time)
        TRY(series_check(place));
    struct file_output *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct file_output){
        .output.type = &type,
        .place = *place,
        .series = {.place = &self->place, .keep = options->keep},
    };
    *place = NO_PLACE;
    *output = &self->output;
    return NULL;
}

struct usp_error *pipe_output_new(int *fd, struct output **output)
{
    static const struct output_type type = {
        .run = run,
        .destroy = destroy,
        .join = join,
        .offer = offer,
        .describe = describe,
    };
    struct file_output *self = malloc(sizeof(*self));
    TRY_ALLOC(self);
    *self = (struct file_output){.output.type = &type, .place = NO_PLACE};
    *output = &self->output;
    return add_file(self, fd, 0);
}
