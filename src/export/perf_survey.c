#include "export/perf_survey.h"

#include "analysis/scan.h"
#include "model/properties.h"

void perf_survey_free(struct perf_survey *survey)
{
    vector_each(binary, &survey->binaries) {
        map_free(&(*binary)->slots);
        vector_free(&(*binary)->locations);
    }
    vector_free(&survey->events);
    map_free(&survey->events_by_layout);
    map_free(&survey->first_events);
    vector_free(&survey->binaries);
    map_free(&survey->binaries_by_key);
    vector_free(&survey->places);
    arena_free(&survey->storage);
}

static bool goes_by_function(const struct perf_survey *survey,
                             const struct recorded_binary *recorded)
{
    enum binary_kind kind = recorded->info.kind;
    return kind == BINARY_NAMED || (kind == BINARY_JIT && survey->is_for_bundle);
}

struct surveyed_binary *perf_survey_binary(struct perf_survey *survey,
                                           const struct recorded_binary *recorded,
                                           bool is_by_function)
{
    uint64_t key = 2ULL * recorded->index + is_by_function;
    struct surveyed_binary *binary = map_get_pointer(&survey->binaries_by_key, key);
    if (binary)
        return binary;
    if (!(binary = arena_alloc(&survey->storage, sizeof(*binary))))
        return NULL;
    enum binary_kind kind = recorded->info.kind;
    *binary = (struct surveyed_binary){
        .recorded = recorded,
        .number = survey->binaries.count + 1,
        /* By this name perf knows to look for the process's perf map. */
        .path = kind == BINARY_JIT && !is_by_function ? "//anon" : recorded->info.path,
        .is_kernel = kind == BINARY_KERNEL && !is_by_function,
        .is_by_function = is_by_function,
    };
    return vector_push(&survey->binaries, binary) &&
                   map_put_pointer(&survey->binaries_by_key, key, binary)
               ? binary
               : NULL;
}

/* perf looks a return address up as it is, so one that ends its function would get no name. */
static uint64_t offset_within_function(const struct location *location)
{
    bool is_past_end = location->frame.offset - location->symbol_start == location->symbol_size;
    uint64_t offset =
        location->binary->info.kind == BINARY_JIT ? location->address : location->frame.offset;
    return offset - (location->frame.is_return && location->symbol_size && is_past_end);
}

static struct usp_error *add_place(struct perf_survey *survey, const struct recorded_source *source,
                                   const struct location *location, struct surveyed_place *place)
{
    const struct recorded_binary *recorded = location->binary;
    *place = (struct surveyed_place){NULL, offset_within_function(location), true};
    if (!recorded->index)
        return NULL;
    bool is_kernel = recorded->info.kind == BINARY_KERNEL;
    if (is_kernel && !survey->kernel_source)
        survey->kernel_source = source;
    bool is_by_function = goes_by_function(survey, recorded) ||
                          (is_kernel && survey->is_for_bundle && source != survey->kernel_source);
    struct surveyed_binary *binary = perf_survey_binary(survey, recorded, is_by_function);
    TRY_ALLOC((place->binary = binary) && vector_push(&binary->locations, location));
    if (binary->is_kernel) {
        survey->kernel = survey->kernel ?: binary;
        survey->lowest_kernel_address = MIN(survey->lowest_kernel_address, place->offset);
    } else if (is_by_function) {
        struct map_entry *slot =
            map_insert(&binary->slots, location->positions[0].function->index, NULL);
        TRY_ALLOC(slot);
        slot->value = slot->value ?: binary->slots.count * FUNCTION_SLOT_SIZE;
        /* Off the start, since a reader may take it for a return address. */
        place->offset = slot->value + 1;
    }
    return NULL;
}

static struct usp_error *survey_sample(void *context, const struct recorded_sample *sample)
{
    struct perf_survey *survey = context;
    uintptr_t key = (uintptr_t)sample->layout;
    struct surveyed_event *event = map_get_pointer(&survey->events_by_layout, key);
    if (!event) {
        TRY_ALLOC(event = arena_alloc(&survey->storage, sizeof(*event)));
        *event = (struct surveyed_event){sample->layout, sample->thread->source};
        TRY_ALLOC(vector_push(&survey->events, event) &&
                  map_put_pointer(&survey->events_by_layout, key, event));
        if (!map_find(&survey->first_events, sample->event->index))
            TRY_ALLOC(map_put_pointer(&survey->first_events, sample->event->index, event));
    }
    event->has_times |= sample->time != 0;
    event->has_cpus |= sample->cpu != CPU_UNKNOWN;
    event->has_stacks |= sample->depth > 1 || sample->status != STACK_NOT_RECORDED;
    if (stack_is_truncated(sample->status) && sample->status != STACK_NOT_RECORDED)
        survey->cut_stacks += sample->count;
    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct location *location = sample->stack[i];
        if (location->index >= survey->places.count)
            TRY_ALLOC(vector_resize(&survey->places, location->index + 1));
        struct surveyed_place *place = &survey->places.items[location->index];
        if (!place->is_seen)
            TRY(add_place(survey, event->source, location, place));
    }
    return NULL;
}

struct usp_error *perf_survey_run(struct perf_survey *survey)
{
    survey->lowest_kernel_address = UINT64_MAX;
    TRY(scan_samples(survey->selection, survey_sample, survey));
    if (survey->kernel_source)
        survey->kernel_text =
            strtoull(source_property(survey->kernel_source, PROPERTY_KERNEL_TEXT) ?: "", NULL, 16);
    return NULL;
}
