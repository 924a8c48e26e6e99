/* Joins the catalogs, symbols and notes of all sources. */
#include "model/properties.h"
#include "spool/record_codec.h"
#include "spool/store.h"

#define MAX_DEFINITIONS_SIZE (1ULL << 30)
/* What a record costs in tables and their slack, beyond what is allocated for it alone. */
#define RECORD_OVERHEAD 96

struct absorption {
    struct recording *recording;
    struct stored_source *source;
    struct map owned; /* the recording's strings, by their address in a chunk of symbols */
};

static void absorption_free(struct absorption *into)
{
    map_free(&into->owned);
}

/* Replaces a borrowed string, or NULL, by the recording's own. */
static bool own(struct recording *recording, const char **text)
{
    return !*text || (*text = intern_copy(&recording->strings, *text));
}

/* The same, but reads a string only once, however many symbols refer to it. */
static bool own_shared(struct absorption *into, const char **text)
{
    struct map_entry *entry = map_insert(&into->owned, (uintptr_t)*text, NULL);
    if (!entry || (!entry->pointer && !own(into->recording, text)))
        return false;
    *text = entry->pointer = entry->pointer ?: (void *)*text;
    return true;
}

/* A few bytes of a compressed chunk can stand for very many records. */
static struct usp_error *charge(struct recording *recording, size_t size)
{
    recording->definitions_size += size;
    if (recording->definitions_size + recording->strings.storage.total +
            recording->notes.count * RECORD_OVERHEAD + recording->note_texts.total >
        MAX_DEFINITIONS_SIZE)
        return error_new(USP_ERROR_LIMIT,
                         "the names and notes take more than the limit of %llu GiB; read fewer "
                         "files at once",
                         MAX_DEFINITIONS_SIZE >> 30);
    return NULL;
}

struct usp_error *store_find_source(struct recording *recording, uint64_t id,
                                    struct stored_source **source)
{
    if ((*source = map_get_pointer(&recording->source_of_id, id)))
        return NULL;
    TRY_ALLOC(*source = arena_alloc(&recording->arena, sizeof(**source)));
    (*source)->public = (struct recorded_source){recording->sources.count, id, ""};
    TRY_ALLOC(vector_push(&recording->sources, *source) &&
              map_put_pointer(&recording->source_of_id, id, *source));
    return NULL;
}

struct usp_error *store_find_slot(struct recording *recording, struct stored_source *source,
                                  uint32_t binary, struct binary_slot **slot)
{
    if ((*slot = map_get_pointer(&source->binaries, binary)))
        return NULL;
    TRY(charge(recording, sizeof(**slot) + RECORD_OVERHEAD));
    TRY_ALLOC(*slot = arena_alloc(&recording->arena, sizeof(**slot)));
    (*slot)->binary = recording->binaries.items[0];
    TRY_ALLOC(map_put_pointer(&source->binaries, binary, *slot));
    return NULL;
}

void store_free_source(struct stored_source *source)
{
    map_each(entry, &source->binaries) {
        struct binary_slot *slot = entry->pointer;
        vector_free(&slot->functions);
        map_free(&slot->chains);
        map_free(&slot->locations[0]);
        map_free(&slot->locations[1]);
    }
    map_each(entry, &source->segments)
        store_free_segment(entry->pointer);
    vector_free(&source->properties);
    map_free(&source->property_places);
    map_free(&source->events);
    map_free(&source->binaries);
    map_free(&source->segments);
    map_free(&source->waiting);
}

static struct usp_error *take_property(void *context, const char *key, const char *value)
{
    const struct absorption *into = context;
    struct stored_source *source = into->source;
    TRY(charge(into->recording, RECORD_OVERHEAD));
    TRY_ALLOC(own(into->recording, &key) && own(into->recording, &value) &&
              vector_reserve(&source->properties, source->properties.count + 1));
    source->public.properties = source->properties.items;
    bool is_new;
    struct map_entry *place = map_insert(&source->property_places, (uintptr_t)key, &is_new);
    TRY_ALLOC(place);
    if (is_new)
        place->value = source->properties.count++;
    source->properties.items[place->value] = (struct property){key, value};
    source->public.property_count = source->properties.count;
    if (!strcmp(key, PROPERTY_HOST))
        source->public.host = value;
    return NULL;
}

struct usp_error *store_define_event(struct recording *recording, struct stored_source *source,
                                     const struct event_info *event)
{
    struct event_info layout = *event;
    TRY_ALLOC(own(recording, &layout.name) && own(recording, &layout.trace_format));
    TRY_ALLOC(layout.perf_attr.data =
                  arena_copy(&recording->arena, event->perf_attr.data, event->perf_attr.size));
    struct recorded_event *joined =
        map_get_pointer(&recording->event_of_name, (uintptr_t)layout.name);
    if (!joined) {
        TRY_ALLOC(joined = arena_alloc(&recording->arena, sizeof(*joined)));
        *joined = (struct recorded_event){recording->events.count, layout};
        TRY_ALLOC(vector_push(&recording->events, joined) &&
                  map_put_pointer(&recording->event_of_name, (uintptr_t)layout.name, joined));
    }
    struct event_slot *slot = map_get_pointer(&source->events, event->id);
    if (!slot) {
        TRY_ALLOC(slot = arena_alloc(&recording->arena, sizeof(*slot)));
        TRY_ALLOC(map_put_pointer(&source->events, event->id, slot));
    } else if (slot->layout.perf_attr.data == joined->info.perf_attr.data) {
        /* This replaces the very definition that the joined event shows. */
        joined->info = layout;
    }
    *slot = (struct event_slot){joined, layout};
    return store_admit_segments(recording, source, event->id);
}

static struct usp_error *take_event(void *context, const struct event_info *event)
{
    const struct absorption *into = context;
    TRY(charge(into->recording,
               sizeof(struct event_slot) + event->perf_attr.size + RECORD_OVERHEAD));
    return store_define_event(into->recording, into->source, event);
}

static uintptr_t binary_key(struct recording *recording, const struct binary_info *info)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    buffer_put_u8(&key, info->kind);
    put_blob(&key, (struct bytes){info->build_id.bytes, info->build_id.size});
    put_string(&key, info->path);
    uint32_t id = key.failed ? INTERN_NONE : intern(&recording->strings, key.data, key.size);
    return id == INTERN_NONE ? 0 : (uintptr_t)intern_text(&recording->strings, id);
}

static void show_on_binary(const struct binary_slot *slot)
{
    struct recorded_binary *binary = &slot->binary->public;
    if (!binary->index)
        return;
    binary->has_names |= slot->has_names;
    binary->has_lines |= slot->chains.count != 0;
    if (slot->provenance)
        binary->provenance = slot->provenance;
}

/* A binary that only this id means is changed in place, so that no unused one is left behind. */
static struct usp_error *new_binary(struct recording *recording, struct binary_slot *slot,
                                    struct stored_binary **binary)
{
    if (slot->binary->public.index && slot->binary->users == 1) {
        *binary = slot->binary;
        map_remove(&recording->binary_of_key, binary_key(recording, &(*binary)->public.info));
        return NULL;
    }
    TRY_ALLOC(*binary = arena_alloc(&recording->arena, sizeof(**binary)));
    (*binary)->public = recording->binaries.items[0]->public;
    (*binary)->public.index = recording->binaries.count;
    TRY_ALLOC(vector_push(&recording->binaries, *binary));
    return NULL;
}

static struct usp_error *take_binary(void *context, const struct binary_info *given)
{
    const struct absorption *into = context;
    struct recording *recording = into->recording;
    struct binary_info info = *given;
    struct binary_slot *slot;
    TRY(charge(recording, sizeof(struct stored_binary) + RECORD_OVERHEAD));
    TRY(store_find_slot(recording, into->source, info.id, &slot));
    uintptr_t key = binary_key(recording, &info);
    TRY_ALLOC(key && own(recording, &info.path));
    struct stored_binary *binary = map_get_pointer(&recording->binary_of_key, key);
    if (!binary) {
        TRY(new_binary(recording, slot, &binary));
        const char *slash = strrchr(info.path, '/');
        binary->public.info = info;
        binary->public.name = slash && slash[1] ? slash + 1 : info.path;
        TRY_ALLOC(map_put_pointer(&recording->binary_of_key, key, binary));
    }
    if (info.address_delta)
        binary->public.info.address_delta = info.address_delta;
    slot->binary->users--;
    binary->users++;
    slot->binary = binary;
    slot->address_delta = info.address_delta;
    show_on_binary(slot);
    return NULL;
}

static struct usp_error *take_function(void *context, const struct function_symbol *function)
{
    struct absorption *into = context;
    struct binary_slot *slot;
    TRY(charge(into->recording, sizeof(struct stored_function) + RECORD_OVERHEAD));
    TRY(store_find_slot(into->recording, into->source, function->binary, &slot));
    struct stored_function stored = {.start = function->start,
                                     .size = function->size,
                                     .arrival = slot->functions.count + 1,
                                     .name = function->name,
                                     .module = function->module,
                                     .is_idle = function->is_idle};
    TRY_ALLOC(own_shared(into, &stored.name) && own_shared(into, &stored.module) &&
              vector_push(&slot->functions, stored));
    slot->has_names |= stored.name != NULL;
    show_on_binary(slot);
    return NULL;
}

static struct usp_error *take_chain(void *context, const struct source_chain *given)
{
    struct absorption *into = context;
    struct recording *recording = into->recording;
    struct binary_slot *slot;
    TRY(charge(recording, given->length * sizeof(*given->positions) + RECORD_OVERHEAD));
    TRY(store_find_slot(recording, into->source, given->binary, &slot));
    struct source_chain *chain = arena_copy(&recording->arena, given, sizeof(*given));
    struct source_position *positions =
        arena_alloc(&recording->arena, given->length * sizeof(*positions));
    TRY_ALLOC(chain && positions);
    for (uint32_t i = 0; i < given->length; i++) {
        positions[i] = given->positions[given->length - 1 - i];
        TRY_ALLOC(own_shared(into, &positions[i].function) && own_shared(into, &positions[i].file));
        slot->has_names |= positions[i].function != NULL;
    }
    chain->positions = positions;
    TRY_ALLOC(map_put_pointer(&slot->chains, given->offset, chain));
    show_on_binary(slot);
    return NULL;
}

static struct usp_error *take_provenance(void *context, uint32_t binary, const char *text)
{
    const struct absorption *into = context;
    struct binary_slot *slot;
    TRY(store_find_slot(into->recording, into->source, binary, &slot));
    TRY(charge(into->recording, 0));
    TRY_ALLOC(own(into->recording, &text));
    slot->provenance = text;
    show_on_binary(slot);
    return NULL;
}

static struct usp_error *take_note(void *context, const struct note *note)
{
    const struct absorption *into = context;
    struct recording *recording = into->recording;
    TRY(charge(recording, 0));
    struct recorded_note kept = {&into->source->public, NULL, *note};
    kept.note.text = *note->text ? arena_strdup(&recording->note_texts, note->text) : "";
    TRY_ALLOC(kept.note.text);
    TRY_ALLOC(vector_push(&recording->notes, kept));
    return NULL;
}

struct usp_error *store_absorb(struct recording *recording, struct stored_source *source,
                               const struct chunk *chunk)
{
    CLEANUP(absorption_free) struct absorption into = {recording, source};
    struct record_visitor visitor = {
        .property = take_property,
        .event = take_event,
        .binary = take_binary,
        .note = take_note,
        .context = &into,
        .symbols = {take_function, take_chain, take_provenance, &into},
    };
    recording->generation += chunk_is_definition(chunk->header.kind);
    recording->notes_are_sorted = false;
    return records_decode(&recording->opener, chunk, &visitor);
}

size_t recording_source_count(const struct recording *recording)
{
    return recording->sources.count;
}

const struct recorded_source *recording_source(const struct recording *recording, size_t index)
{
    return &recording->sources.items[index]->public;
}

const char *source_property(const struct recorded_source *source, const char *key)
{
    for (size_t i = 0; i < source->property_count; i++)
        if (!strcmp(source->properties[i].key, key))
            return source->properties[i].value;
    return NULL;
}

const char *recording_property(const struct recording *recording, const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < recording->sources.count && !value; i++)
        value = source_property(recording_source(recording, i), key);
    return value;
}

const struct recorded_binary *source_binary(const struct recorded_source *source, uint32_t id)
{
    const struct binary_slot *slot = map_get_pointer(&stored_source_of(source)->binaries, id);
    return slot && slot->binary->public.index ? &slot->binary->public : NULL;
}

size_t recording_event_count(const struct recording *recording)
{
    return recording->events.count;
}

const struct recorded_event *recording_event(const struct recording *recording, size_t index)
{
    return recording->events.items[index];
}

size_t recording_binary_count(const struct recording *recording)
{
    return recording->binaries.count;
}

const struct recorded_binary *recording_binary(const struct recording *recording, size_t index)
{
    return &recording->binaries.items[index]->public;
}

static int compare_notes(const void *left, const void *right)
{
    const struct recorded_note *a = left, *b = right;
    return COMPARE(a->note.time, b->note.time);
}

const struct recorded_note *recording_notes(struct recording *recording, size_t *count)
{
    HOLD(&recording->mutex);
    if (!recording->notes_are_sorted) {
        vector_sort(&recording->notes, compare_notes);
        vector_each(note, &recording->notes) {
            const struct event_slot *slot =
                map_get_pointer(&stored_source_of(note->source)->events, note->note.event);
            note->event = slot ? slot->event : NULL;
        }
        recording->notes_are_sorted = true;
    }
    *count = recording->notes.count;
    return recording->notes.items;
}
