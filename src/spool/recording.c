/* Takes in files and chunks, and keeps track of where the samples are. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/quantity.h"
#include "spool/record_codec.h"
#include "spool/sample_decoder.h"
#include "spool/store.h"

/* A smaller file is read whole, so that thousands of them need no descriptors. */
#define SMALL_FILE_SIZE (256 << 10)

static struct usp_error *put_chunk(struct chunk_sink *sink, struct chunk *chunk);

struct recording *recording_new(void)
{
    static const struct stored_binary unknown = {
        .public = {.info = {.kind = BINARY_NAMED, .path = "[unknown]"}, .name = "[unknown]"}};
    AUTO(recording) *recording = calloc(1, sizeof(*recording));
    if (!recording)
        return NULL;
    recording->sink.put = put_chunk;
    pthread_mutex_init(&recording->mutex, NULL);
    struct stored_binary *first = arena_copy(&recording->arena, &unknown, sizeof(unknown));
    return first && vector_push(&recording->binaries, first) ? TAKE(recording) : NULL;
}

void store_release_chunks(chunk_list *chunks)
{
    vector_each(stored, chunks)
        chunk_release(stored->place.chunk);
    vector_free(chunks);
}

void store_free_segment(struct stored_segment *segment)
{
    store_release_chunks(&segment->chunks);
    sample_decoder_free(segment->decoder);
    free(segment);
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    vector_each(source, &recording->sources)
        store_free_source(*source);
    vector_each(fd, &recording->files)
        close(*fd);
    store_release_chunks(&recording->records);
    void *vectors[] = {&recording->files,    &recording->sources,
                       &recording->events,   &recording->binaries,
                       &recording->notes,    &recording->segments,
                       &recording->threads,  &recording->waiting_segments,
                       &recording->functions};
    for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
        vector_free(vectors[i]);
    struct map *maps[] = {&recording->seen_definitions, &recording->seen_others,
                          &recording->bad_chunks,       &recording->source_of_id,
                          &recording->event_of_name,    &recording->binary_of_key};
    for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
        map_free(maps[i]);
    intern_free(&recording->strings);
    intern_free(&recording->thread_keys);
    intern_free(&recording->function_keys);
    opener_free(&recording->opener);
    arena_free(&recording->note_texts);
    arena_free(&recording->arena);
    pthread_mutex_destroy(&recording->mutex);
    free(recording);
}

static void widen(struct time_range *range, bool is_empty, struct time_range other)
{
    range->first = is_empty ? other.first : MIN(range->first, other.first);
    range->last = MAX(range->last, other.last);
}

/* Counts samples whose event is known. */
static void count_samples(struct recording *recording, const struct stored_segment *segment,
                          uint64_t count)
{
    recording->events.items[segment->public.event->index]->stored_count += count;
    if (count && !segment->layout->is_aggregated)
        widen(&recording->times, !recording->times.last, segment->public.times);
}

struct usp_error *store_admit_segments(struct recording *recording, struct stored_source *source,
                                       uint32_t event_id)
{
    struct stored_segment *last = map_get_pointer(&source->waiting, event_id);
    if (!last)
        return NULL;
    segment_list *waiting = &recording->waiting_segments;
    TRY_ALLOC(vector_reserve(&recording->segments, recording->segments.count + waiting->count));
    const struct event_slot *slot = map_get_pointer(&source->events, event_id);
    struct stored_segment *segment = last;
    do {
        segment = segment->next_waiting;
        struct stored_segment *moved = waiting->items[--waiting->count];
        moved->waiting_place = segment->waiting_place;
        waiting->items[moved->waiting_place] = moved;
        segment->public.event = slot->event;
        segment->layout = &slot->layout;
        recording->segments.items[recording->segments.count++] = segment;
        count_samples(recording, segment, segment->public.stored_count);
    } while (segment != last);
    map_remove(&source->waiting, event_id);
    return NULL;
}

static struct usp_error *await_event(struct stored_source *source, struct stored_segment *segment)
{
    struct stored_segment *last = map_get_pointer(&source->waiting, segment->event_id) ?: segment;
    TRY_ALLOC(map_put_pointer(&source->waiting, segment->event_id, segment));
    segment->next_waiting = last->next_waiting;
    last->next_waiting = segment;
    return NULL;
}

static struct usp_error *find_segment(struct recording *recording, struct stored_source *source,
                                      const struct chunk_header *header,
                                      struct stored_segment **found)
{
    if ((*found = map_get_pointer(&source->segments, header->segment)))
        return NULL;
    const struct event_slot *slot = map_get_pointer(&source->events, header->event);
    segment_list *list = slot ? &recording->segments : &recording->waiting_segments;
    AUTO_FREE struct stored_segment *segment = malloc(sizeof(*segment));
    TRY_ALLOC(segment && vector_reserve(list, list->count + 1) &&
              map_put_pointer(&source->segments, header->segment, segment));
    *segment = (struct stored_segment){.public = {&source->public, slot ? slot->event : NULL},
                                       .layout = slot ? &slot->layout : NULL,
                                       .number = header->segment,
                                       .event_id = header->event,
                                       .waiting_place = list->count};
    *found = TAKE(segment);
    if (!slot)
        TRY(await_event(source, *found));
    list->items[list->count++] = *found;
    return NULL;
}

static struct usp_error *keep_chunk(chunk_list *list, const struct stored_chunk *stored)
{
    TRY_ALLOC(vector_push(list, *stored));
    if (stored->place.chunk)
        chunk_retain(stored->place.chunk);
    return NULL;
}

static struct usp_error *add_samples(struct recording *recording, struct stored_source *source,
                                     const struct stored_chunk *stored)
{
    const struct chunk_header *header = &stored->place.header;
    struct stored_segment *segment;
    TRY(find_segment(recording, source, header, &segment));
    TRY(keep_chunk(&segment->chunks, stored));
    if (header->count)
        widen(&segment->public.times, !segment->public.stored_count,
              (struct time_range){header->first_time, header->last_time});
    segment->public.stored_count += header->count;
    if (segment->public.event)
        count_samples(recording, segment, header->count);
    return NULL;
}

static struct usp_error *forgive(struct recording *recording, const struct stored_chunk *stored,
                                 struct usp_error *error)
{
    if (usp_error_code(error) != USP_ERROR_DAMAGED)
        return error;
    usp_error_free(error);
    bool is_new;
    TRY_ALLOC(map_insert(&recording->bad_chunks, stored->place.identity, &is_new));
    recording->damage.malformed_chunks += is_new;
    return NULL;
}

struct usp_error *store_forgive(struct recording *recording, const struct stored_chunk *stored,
                                struct usp_error *error)
{
    HOLD(&recording->mutex);
    return forgive(recording, stored, error);
}

static struct usp_error *add_chunk(struct recording *recording, const struct stored_chunk *stored)
{
    const struct chunk_header *header = &stored->place.header;
    if (header->kind == CHUNK_END)
        return NULL;
    HOLD(&recording->mutex);
    bool is_new, is_definition = chunk_is_definition(header->kind);
    TRY_ALLOC(map_insert(is_definition ? &recording->seen_definitions : &recording->seen_others,
                         stored->place.identity, &is_new));
    if (!is_new)
        return NULL;
    bool is_known = chunk_kind_name(header->kind);
    struct stream_totals *totals = &recording->totals[is_known ? header->kind : 0];
    totals->chunks++;
    totals->records += header->count;
    totals->stored_bytes += CHUNK_HEADER_SIZE + header->stored_size;
    totals->raw_bytes += CHUNK_HEADER_SIZE + header->raw_size;
    if (!is_known)
        return NULL;
    struct stored_source *source;
    TRY(store_find_source(recording, header->source, &source));
    if (chunk_has_samples(header->kind))
        return add_samples(recording, source, stored);
    if (!is_definition && header->kind != CHUNK_NOTES)
        return keep_chunk(&recording->records, stored);
    return forgive(recording, stored, store_absorb(recording, source, stored->place.chunk));
}

static struct usp_error *put_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
    struct stored_chunk stored = {{chunk->header, 0, header_identity(chunk->bytes), chunk}, -1};
    return add_chunk(CONTAINER_OF(sink, struct recording, sink), &stored);
}

struct chunk_sink *recording_sink(struct recording *recording)
{
    return &recording->sink;
}

/* Nothing will read a chunk that was there before, yet every byte is to be under a checksum. */
static struct usp_error *check_if_repeated(struct recording *recording,
                                           const struct stored_chunk *stored, size_t known_before)
{
    AUTO(chunk) *chunk = NULL;
    return recording->seen_others.count == known_before ? store_load(recording, stored, &chunk)
                                                        : NULL;
}

static struct usp_error *index_file(struct recording *recording, int fd, uint64_t offset,
                                    const char *name, struct damage *damage)
{
    TRY_ALLOC(vector_reserve(&recording->files, recording->files.count + 1));
    struct stored_chunk stored = {.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    if (stored.fd < 0)
        return error_system(errno, "cannot keep %s open (see ulimit -n)", name);
    recording->files.items[recording->files.count++] = stored.fd;
    AUTO(chunk_parser) *parser = chunk_parser_for_file(fd, offset, name);
    TRY_ALLOC(parser);
    for (;;) {
        bool found = false;
        size_t known = recording->seen_others.count;
        struct usp_error *error = chunk_parser_next_place(parser, &stored.place, &found);
        if (error)
            return error_wrap(error, "%s", name);
        if (!found)
            break;
        error = add_chunk(recording, &stored);
        if (!error && !stored.place.chunk)
            error = check_if_repeated(recording, &stored, known);
        chunk_release(stored.place.chunk);
        TRY(error);
    }
    *damage = *chunk_parser_damage(parser);
    return NULL;
}

/* Samples whose catalog was damaged are still worth reading. */
static struct usp_error *invent_missing_events(struct recording *recording)
{
    while (recording->waiting_segments.count) {
        const struct stored_segment *segment = recording->waiting_segments.items[0];
        char name[32];
        snprintf(name, sizeof(name), "[event %u]", segment->event_id);
        TRY(store_define_event(recording, stored_source_of(segment->public.source),
                               &(struct event_info){.id = segment->event_id, .name = name}));
    }
    return NULL;
}

struct usp_error *recording_add_fd(struct recording *recording, int fd, struct bytes start,
                                   const char *name)
{
    struct stat status;
    struct damage damage = {0};
    off_t offset = lseek(fd, 0, SEEK_CUR) - (off_t)start.size;
    if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size > SMALL_FILE_SIZE &&
        offset >= 0)
        TRY(index_file(recording, fd, offset, name, &damage));
    else
        TRY(read_chunks(fd, start, name, &recording->sink, &damage));
    HOLD(&recording->mutex);
    damage_add(&recording->damage, &damage);
    return invent_missing_events(recording);
}

struct usp_error *recording_add_file(struct recording *recording, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    return recording_add_fd(recording, fd, (struct bytes){0}, path);
}

struct usp_error *store_load(struct recording *recording, const struct stored_chunk *stored,
                             struct chunk **chunk)
{
    const struct chunk_place *place = &stored->place;
    if (place->chunk) {
        *chunk = chunk_retain(place->chunk);
        return NULL;
    }
    AUTO(chunk) *loaded = chunk_allocate(&place->header);
    TRY_ALLOC(loaded);
    struct stored_header header;
    /* The file may have changed since it was opened. */
    if (read_at(stored->fd, loaded->bytes, loaded->size, place->offset) &&
        header_identity(loaded->bytes) == place->identity &&
        header_decode(loaded->bytes, &header) &&
        header.header.stored_size == place->header.stored_size &&
        payload_verifies(&header, loaded->bytes + CHUNK_HEADER_SIZE)) {
        *chunk = TAKE(loaded);
        return NULL;
    }
    *chunk = NULL;
    HOLD(&recording->mutex);
    bool is_new;
    TRY_ALLOC(map_insert(&recording->bad_chunks, place->identity, &is_new));
    if (is_new)
        damage_add(&recording->damage, &(struct damage){1, loaded->size, place->offset});
    return NULL;
}

struct damage recording_damage(struct recording *recording)
{
    HOLD(&recording->mutex);
    struct damage damage = recording->damage;
    vector_each(segment, &recording->segments)
        damage.unreadable_samples += (*segment)->unreadable;
    vector_each(segment, &recording->waiting_segments)
        damage.unreadable_samples += (*segment)->public.stored_count;
    return damage;
}

void damage_describe(const struct damage *damage, struct buffer *out)
{
    size_t start = out->size;
#define AND (out->size > start ? "; " : "")
    if (damage->regions)
        buffer_printf(out, "%s bytes are damaged, %s offset %s", format_count(damage->bytes).text,
                      damage->regions > 1 ? "in several places, first at" : "at",
                      format_count(damage->first_offset).text);
    if (damage->malformed_chunks)
        buffer_printf(out, "%s%s malformed chunks were skipped", AND,
                      format_count(damage->malformed_chunks).text);
    if (damage->wrong_tallies)
        buffer_printf(out, "%schunks were removed, added or moved after it was written", AND);
    if (damage->unreadable_samples)
        buffer_printf(out, "%sat least %s samples cannot be read", AND,
                      format_count(damage->unreadable_samples).text);
    if (damage->unfinished_copies)
        buffer_printf(out, "%sit is unfinished: cut short, or its writer was killed or still runs",
                      AND);
#undef AND
}

const struct stream_totals *recording_stream_totals(const struct recording *recording,
                                                    unsigned kind)
{
    static const struct stream_totals nothing;
    return kind < ARRAY_SIZE(recording->totals) ? &recording->totals[kind] : &nothing;
}

struct time_range recording_time_range(const struct recording *recording)
{
    return recording->times;
}

size_t recording_segment_count(const struct recording *recording)
{
    return recording->segments.count;
}

const struct segment *recording_segment(const struct recording *recording, size_t index)
{
    return &recording->segments.items[index]->public;
}

struct relay {
    tracking_visitor *tracking;
    carried_visitor *carried;
    void *context;
    const struct recorded_source *source;
    bool visitor_failed;
};

static struct usp_error *relay_tracking(void *context, const struct tracking *record)
{
    struct relay *relay = context;
    struct usp_error *error = relay->tracking(relay->context, relay->source, record);
    relay->visitor_failed = error;
    return error;
}

static struct usp_error *relay_carried(void *context, const struct carried *carried)
{
    struct relay *relay = context;
    struct usp_error *error = relay->carried(relay->context, relay->source, carried);
    relay->visitor_failed = error;
    return error;
}

static struct usp_error *visit_records(struct recording *recording, struct relay *relay)
{
    CLEANUP(opener_free) struct opener opener = {0};
    struct record_visitor visitor = {
        .tracking = relay_tracking, .carried = relay_carried, .context = relay};
    vector_each(stored, &recording->records) {
        const struct chunk_header *header = &stored->place.header;
        if ((header->kind == CHUNK_TRACKING) != (relay->tracking != NULL))
            continue;
        AUTO(chunk) *chunk = NULL;
        TRY(store_load(recording, stored, &chunk));
        relay->source = map_get_pointer(&recording->source_of_id, header->source);
        struct usp_error *error = chunk ? records_decode(&opener, chunk, &visitor) : NULL;
        TRY(relay->visitor_failed ? error : store_forgive(recording, stored, error));
    }
    return NULL;
}

struct usp_error *recording_visit_tracking(struct recording *recording, tracking_visitor *visit,
                                           void *context)
{
    return visit_records(recording, &(struct relay){.tracking = visit, .context = context});
}

struct usp_error *recording_visit_carried(struct recording *recording, carried_visitor *visit,
                                          void *context)
{
    return visit_records(recording, &(struct relay){.carried = visit, .context = context});
}
