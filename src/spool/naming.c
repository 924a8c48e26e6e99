/* Turns frames into locations and stored threads into recorded ones, each once. */
#include <inttypes.h>

#include "spool/store.h"

/* How many functions that start inside another are passed over to find the outer one. */
#define MAX_NESTED_FUNCTIONS 64

struct stored_location {
    const struct location *location;
    uint64_t generation; /* at which it was right */
};

static int compare_functions(const void *left, const void *right)
{
    const struct stored_function *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->arrival, a->arrival);
}

/* Also drops definitions that later ones replace. */
static void sort_functions(struct binary_slot *slot)
{
    if (slot->sorted_count == slot->functions.count)
        return;
    vector_sort(&slot->functions, compare_functions);
    struct stored_function *kept = slot->functions.items;
    size_t count = 0;
    uint64_t reach = 0;
    vector_each(function, &slot->functions) {
        if (count && kept[count - 1].start == function->start)
            continue;
        uint64_t last = function->start + MIN(MAX(function->size, 1) - 1, ~function->start);
        function->reach = reach = MAX(reach, last);
        function->arrival = 0;
        kept[count++] = *function;
    }
    slot->sorted_count = slot->functions.count = count;
}

static struct stored_function *find_symbol(struct binary_slot *slot, uint64_t offset)
{
    sort_functions(slot);
    struct stored_function *functions = slot->functions.items;
    size_t low = vector_partition_point(&slot->functions, each, each->start <= offset);
    for (size_t i = low; i-- > 0 && low - i <= MAX_NESTED_FUNCTIONS;) {
        if (functions[i].reach < offset)
            break;
        if (offset - functions[i].start < MAX(functions[i].size, 1))
            return &functions[i];
    }
    return NULL;
}

static uint64_t address_of(const struct binary_slot *slot, uint64_t offset)
{
    if (slot->binary->public.info.kind == BINARY_JIT)
        return offset & ((1ULL << JIT_VERSION_SHIFT) - 1);
    return offset + slot->address_delta;
}

/* `wanted.name` is interned. */
static struct usp_error *find_function(struct recording *recording, struct function wanted,
                                       const struct function **found)
{
    const void *key[] = {wanted.name, wanted.binary, wanted.module};
    TRY_ALLOC(vector_reserve(&recording->functions, recording->functions.count + 1));
    uint32_t index = intern_find(&recording->function_keys, key, sizeof(key));
    if (index == INTERN_NONE) {
        wanted.index = index = recording->functions.count;
        struct function *function = arena_copy(&recording->arena, &wanted, sizeof(wanted));
        TRY_ALLOC(function && intern(&recording->function_keys, key, sizeof(key)) != INTERN_NONE);
        recording->functions.items[recording->functions.count++] = function;
    }
    *found = recording->functions.items[index];
    return NULL;
}

static const char *name_by_address(struct recording *recording, const struct binary_slot *slot,
                                   const char *module, uint64_t offset)
{
    const struct recorded_binary *binary = &slot->binary->public;
    if (!binary->index)
        return binary->name;
    CLEANUP(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "%s+0x%" PRIx64, module ? module : binary->name, address_of(slot, offset));
    const char *text = buffer_text(&name);
    return name.failed ? NULL : intern_copy(&recording->strings, text);
}

static struct usp_error *name_symbol(struct recording *recording, const struct binary_slot *slot,
                                     struct stored_function *symbol)
{
    if (symbol->function && symbol->generation == recording->generation)
        return NULL;
    struct function wanted = {.name = symbol->name,
                              .binary = &slot->binary->public,
                              .module = symbol->module,
                              .is_named = symbol->name != NULL};
    if (!wanted.is_named)
        TRY_ALLOC(wanted.name = name_by_address(recording, slot, symbol->module, symbol->start));
    TRY(find_function(recording, wanted, &symbol->function));
    symbol->generation = recording->generation;
    return NULL;
}

/* Fills in all but `index` and `plain`. `location` has room for the chain's positions. */
static struct usp_error *describe(struct recording *recording, struct binary_slot *slot,
                                  const struct source_chain *chain, struct location *location)
{
    uint64_t offset = frame_lookup_offset(&location->frame);
    struct stored_function bare = {.start = offset};
    struct stored_function *symbol = find_symbol(slot, offset);
    location->symbol_start = symbol ? symbol->start : location->frame.offset;
    symbol = symbol ? symbol : &bare;
    location->binary = &slot->binary->public;
    location->address = address_of(slot, location->frame.offset);
    location->symbol_size = symbol->size;
    location->is_idle = symbol->is_idle;
    for (uint32_t i = 0; i < location->position_count; i++) {
        struct source_position given = chain ? chain->positions[i] : (struct source_position){0};
        struct function wanted = {.name = given.function,
                                  .binary = location->binary,
                                  .module = symbol->module,
                                  .is_named = true};
        if (!given.function)
            TRY(name_symbol(recording, slot, symbol));
        location->positions[i] = (struct position){symbol->function, given.file, given.line};
        if (given.function)
            TRY(find_function(recording, wanted, &location->positions[i].function));
    }
    return NULL;
}

static bool locations_agree(const struct location *a, const struct location *b)
{
    if (a->address != b->address || a->symbol_start != b->symbol_start ||
        a->symbol_size != b->symbol_size || a->is_idle != b->is_idle ||
        a->position_count != b->position_count)
        return false;
    for (uint32_t i = 0; i < a->position_count; i++)
        if (a->positions[i].function != b->positions[i].function ||
            a->positions[i].file != b->positions[i].file ||
            a->positions[i].line != b->positions[i].line)
            return false;
    return true;
}

static size_t location_size(uint32_t position_count)
{
    return sizeof(struct location) + position_count * sizeof(struct position);
}

/* A lasting copy with the outer `position_count` positions. */
static struct location *keep_location(struct recording *recording, const struct location *draft,
                                      uint32_t position_count)
{
    struct location *location = arena_alloc(&recording->arena, location_size(position_count));
    if (!location)
        return NULL;
    memcpy(location, draft, location_size(position_count));
    location->position_count = position_count;
    location->plain = position_count > 1 ? keep_location(recording, draft, 1) : location;
    if (!location->plain)
        return NULL;
    location->index = recording->location_count++;
    return location;
}

/* Locations never change, so one whose names have is replaced by another. */
static struct usp_error *refresh(struct recording *recording, struct binary_slot *slot,
                                 const struct frame *frame, struct stored_location *stored)
{
    const struct source_chain *chain = map_get_pointer(&slot->chains, frame_lookup_offset(frame));
    if (chain && !chain->length)
        chain = NULL;
    uint32_t position_count = chain ? chain->length : 1;
    AUTO_FREE struct location *draft = malloc(location_size(position_count));
    TRY_ALLOC(draft);
    *draft = (struct location){.frame = *frame, .position_count = position_count};
    TRY(describe(recording, slot, chain, draft));
    if (!stored->location || !locations_agree(stored->location, draft))
        TRY_ALLOC(stored->location = keep_location(recording, draft, position_count));
    stored->generation = recording->generation;
    return NULL;
}

struct usp_error *recording_locate(struct recording *recording,
                                   const struct recorded_source *source, const struct frame *frame,
                                   const struct location **location)
{
    HOLD(&recording->mutex);
    struct binary_slot *slot;
    TRY(store_find_slot(recording, stored_source_of(source), frame->binary, &slot));
    struct map_entry *entry = map_insert(&slot->locations[!!frame->is_return], frame->offset, NULL);
    TRY_ALLOC(entry);
    if (!entry->pointer)
        TRY_ALLOC(entry->pointer = arena_alloc(&recording->arena, sizeof(struct stored_location)));
    struct stored_location *stored = entry->pointer;
    if (!stored->location || stored->generation != recording->generation)
        TRY(refresh(recording, slot, frame, stored));
    *location = stored->location;
    return NULL;
}

struct usp_error *store_find_thread(struct recording *recording,
                                    const struct recorded_source *source, struct bytes stored,
                                    const struct recorded_thread **found)
{
    struct cursor fields = cursor_over(stored.data, stored.size);
    struct recorded_thread thread = {.source = source};
    struct thread_info *info = &thread.info;
    info->pid = (int32_t)cursor_zigzag(&fields);
    info->tid = (int32_t)((uint64_t)info->pid + cursor_zigzag(&fields));
    const char *texts[3];
    HOLD(&recording->mutex);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        TRY_ALLOC(texts[i] = intern_copy(&recording->strings, cursor_string(&fields)));
    if (fields.failed)
        return error_malformed();
    info->comm = texts[0];
    info->process_name = texts[1];
    info->labels = *texts[2] ? texts[2] : NULL;
    TRY_ALLOC(vector_reserve(&recording->threads, recording->threads.count + 1));
    const uintptr_t key[] = {source->index,       info->pid,           info->tid,
                             (uintptr_t)texts[0], (uintptr_t)texts[1], (uintptr_t)texts[2]};
    uint32_t index = intern_find(&recording->thread_keys, key, sizeof(key));
    if (index == INTERN_NONE) {
        thread.index = index = recording->threads.count;
        struct recorded_thread *kept = arena_copy(&recording->arena, &thread, sizeof(thread));
        TRY_ALLOC(kept && intern(&recording->thread_keys, key, sizeof(key)) != INTERN_NONE);
        recording->threads.items[recording->threads.count++] = kept;
    }
    *found = recording->threads.items[index];
    return NULL;
}
