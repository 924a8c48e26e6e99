#include "analysis/survey.h"

#include "analysis/scan.h"
#include "base/map.h"
#include "model/properties.h"

#define CACHE_LINE 64

static const struct {
    const char *name, *description;
} disclosures[DISCLOSED_COUNT] = {
    [DISCLOSED_HOST] = {"host", "the host's name"},
    [DISCLOSED_COMMAND_LINE] = {"command_line", "the command line, with its arguments"},
    [DISCLOSED_PROCESS_NAMES] = {"process_names", "names and IDs of processes and threads"},
    [DISCLOSED_BINARY_PATHS] = {"binary_paths", "paths and build IDs of programs and libraries"},
    [DISCLOSED_USER_FUNCTIONS] = {"user_functions", "names of functions in programs and libraries"},
    [DISCLOSED_KERNEL_FUNCTIONS] = {"kernel_functions", "names of kernel functions"},
    [DISCLOSED_SOURCE_PATHS] = {"source_paths", "paths and line numbers of source files"},
    [DISCLOSED_KERNEL_ADDRESSES] = {"kernel_addresses", "where the kernel's code is in memory"},
    [DISCLOSED_LABELS] = {"labels", "labels that programs set on their samples"},
    [DISCLOSED_MARKS] = {"marks", "the text of marks and control commands"},
    [DISCLOSED_EVENT_FIELDS] = {"event_fields",
                                "fields of events, such as tracepoint arguments or registers"},
    [DISCLOSED_PERF_RECORDS] = {"perf_records", "headers and records kept from perf.data"},
    [DISCLOSED_HARDWARE_TRACE] = {"hardware_trace", "hardware traces of the branches taken"},
};

const char *disclosed_name(enum disclosed what)
{
    return disclosures[what].name;
}

const char *disclosed_description(enum disclosed what)
{
    return disclosures[what].description;
}

void survey_free(struct survey *survey)
{
    vector_free(&survey->events);
    vector_free(&survey->binaries);
    vector_free(&survey->cuts);
}

struct worker {
    struct survey part;
    struct map cuts;    /* samples by reason and binary index */
    struct map threads; /* by their address */
    const struct recorded_thread *last_thread;
    char keeps_workers_apart[CACHE_LINE];
};

static bool make_room(struct survey *survey, const struct recording *recording)
{
    return vector_resize(&survey->events, recording_event_count(recording)) &&
           vector_resize(&survey->binaries, recording_binary_count(recording));
}

static struct usp_error *add_to(struct map *counts, uint64_t key, uint64_t count)
{
    struct map_entry *entry = map_insert(counts, key, NULL);
    TRY_ALLOC(entry);
    entry->value += count;
    return NULL;
}

static struct usp_error *survey_sample(void *context, const struct recorded_sample *sample)
{
    struct worker *worker = context;
    struct survey *part = &worker->part;
    totals_add_sample(&part->totals, sample);
    part->idle += sample->is_idle ? sample->count : 0;
    part->events.items[sample->event->index].samples += sample->count;
    part->discloses[DISCLOSED_EVENT_FIELDS] |= sample->extra.size != 0;
    for (uint32_t i = sample->shared_depth; i < sample->depth; i++)
        part->binaries.items[sample->stack[i]->binary->index].is_in_stacks = true;
    uint32_t innermost = sample->depth ? sample->stack[sample->depth - 1]->binary->index : 0;
    uint32_t outermost = sample->depth ? sample->stack[0]->binary->index : 0;
    part->binaries.items[innermost].samples += sample->count;
    if (stack_is_truncated(sample->status))
        TRY(add_to(&worker->cuts, (uint64_t)sample->status << 32 | outermost, sample->count));
    if (sample->thread != worker->last_thread)
        TRY_ALLOC(map_put_pointer(&worker->threads, sample->thread->index, (void *)sample->thread));
    worker->last_thread = sample->thread;
    return NULL;
}

/* What the workers found, without repeats. */
struct findings {
    struct map cuts, processes, threads;
};

static void findings_free(struct findings *findings)
{
    map_free(&findings->cuts);
    map_free(&findings->processes);
    map_free(&findings->threads);
}

static struct usp_error *collect(struct survey *survey, struct findings *findings,
                                 const struct worker *worker)
{
    const struct survey *part = &worker->part;
    totals_add(&survey->totals, &part->totals);
    survey->idle += part->idle;
    survey->discloses[DISCLOSED_EVENT_FIELDS] |= part->discloses[DISCLOSED_EVENT_FIELDS];
    for (size_t i = 0; i < survey->events.count; i++)
        survey->events.items[i].samples += part->events.items[i].samples;
    for (size_t i = 0; i < survey->binaries.count; i++) {
        survey->binaries.items[i].samples += part->binaries.items[i].samples;
        survey->binaries.items[i].is_in_stacks |= part->binaries.items[i].is_in_stacks;
    }
    map_each(entry, &worker->cuts)
        TRY(add_to(&findings->cuts, entry->key, entry->value));
    map_each(entry, &worker->threads) {
        const struct recorded_thread *thread = entry->pointer;
        uint64_t source = (uint64_t)thread->source->index << 32;
        TRY_ALLOC(map_put(&findings->processes, source | (uint32_t)thread->info.pid, 1) &&
                  map_put(&findings->threads, source | (uint32_t)thread->info.tid, 1));
        survey->discloses[DISCLOSED_PROCESS_NAMES] = true;
        survey->discloses[DISCLOSED_LABELS] |= thread->info.labels != NULL;
    }
    return NULL;
}

static struct usp_error *survey_samples(struct survey *survey, struct recording *recording,
                                        struct findings *findings)
{
    AUTO(selection) *selection = NULL;
    TRY(selection_new(recording, &(struct filter){.includes_idle = true}, NULL, &selection));
    unsigned count = scan_worker_count(selection);
    AUTO_FREE struct worker *workers = calloc(count, sizeof(*workers));
    TRY_ALLOC(workers);
    bool has_room = make_room(survey, recording);
    for (unsigned i = 0; i < count; i++)
        has_room &= make_room(&workers[i].part, recording);
    struct usp_error *error =
        has_room ? scan_in_parallel(selection, survey_sample, workers, sizeof(*workers), count)
                 : error_memory();
    for (unsigned i = 0; i < count; i++) {
        if (!error)
            error = collect(survey, findings, &workers[i]);
        survey_free(&workers[i].part);
        map_free(&workers[i].cuts);
        map_free(&workers[i].threads);
    }
    return error;
}

static void survey_notes(struct survey *survey, struct recording *recording)
{
    size_t count;
    const struct recorded_note *notes = recording_notes(recording, &count);
    for (size_t i = 0; i < count; i++) {
        losses_add(&survey->losses, &notes[i].note);
        if (notes[i].event)
            losses_add(&survey->events.items[notes[i].event->index].losses, &notes[i].note);
        survey->discloses[DISCLOSED_MARKS] |= *notes[i].note.text != '\0';
    }
}

static struct usp_error *survey_tracking(void *context, const struct recorded_source *source,
                                         const struct tracking *record)
{
    (void)source;
    ((struct survey *)context)->discloses[DISCLOSED_PROCESS_NAMES] |= record->comm != NULL;
    return NULL;
}

static struct usp_error *survey_carried(void *context, const struct recorded_source *source,
                                        const struct carried *carried)
{
    (void)source;
    bool *discloses = ((struct survey *)context)->discloses;
    discloses[carried->kind == CARRIED_AUX ? DISCLOSED_HARDWARE_TRACE : DISCLOSED_PERF_RECORDS] =
        true;
    return NULL;
}

static void survey_definitions(struct survey *survey, const struct recording *recording)
{
    bool *discloses = survey->discloses;
    discloses[DISCLOSED_HOST] = recording_property(recording, PROPERTY_HOST);
    discloses[DISCLOSED_COMMAND_LINE] = recording_property(recording, PROPERTY_COMMAND);
    discloses[DISCLOSED_KERNEL_ADDRESSES] = recording_property(recording, PROPERTY_KERNEL_TEXT);
    for (size_t i = 0; i < survey->binaries.count; i++) {
        struct binary_survey *each = &survey->binaries.items[i];
        const struct recorded_binary *binary = each->binary = recording_binary(recording, i);
        bool is_kernel = binary->info.kind == BINARY_KERNEL;
        discloses[DISCLOSED_BINARY_PATHS] |= binary->info.kind == BINARY_FILE;
        discloses[DISCLOSED_KERNEL_ADDRESSES] |= is_kernel && each->is_in_stacks;
        discloses[is_kernel ? DISCLOSED_KERNEL_FUNCTIONS : DISCLOSED_USER_FUNCTIONS] |=
            binary->has_names;
        discloses[DISCLOSED_SOURCE_PATHS] |= binary->has_lines;
    }
}

static int compare_binaries(const void *left, const void *right)
{
    const struct binary_survey *a = left, *b = right;
    return COMPARE(b->samples, a->samples) ?: COMPARE(a->binary->index, b->binary->index);
}

static int compare_cuts(const void *left, const void *right)
{
    const struct cut_survey *a = left, *b = right;
    return COMPARE(a->reason, b->reason)
               ?: COMPARE(b->samples, a->samples) ?: COMPARE(a->binary->index, b->binary->index);
}

struct usp_error *survey_take(struct survey *survey, struct recording *recording)
{
    CLEANUP(findings_free) struct findings findings = {0};
    TRY(survey_samples(survey, recording, &findings));
    TRY(recording_visit_tracking(recording, survey_tracking, survey));
    TRY(recording_visit_carried(recording, survey_carried, survey));
    survey_notes(survey, recording);
    survey_definitions(survey, recording);
    survey->processes = findings.processes.count;
    survey->threads = findings.threads.count;
    map_each(entry, &findings.cuts) {
        const struct recorded_binary *binary = recording_binary(recording, (uint32_t)entry->key);
        TRY_ALLOC(vector_push(&survey->cuts,
                              (struct cut_survey){entry->key >> 32, binary, entry->value}));
    }
    vector_sort(&survey->cuts, compare_cuts);
    vector_sort(&survey->binaries, compare_binaries);
    return NULL;
}
