#include "analysis/scan.h"

#include "analysis/sieve.h"
#include "base/thread.h"

/* Each worker has tables of its own, so more would cost memory and gain little. */
#define MAX_WORKERS 16
#define SAMPLES_WORTH_A_WORKER 50000
#define CACHE_LINE 64

struct worker {
    struct sieve sieve;
    struct segment_reader *reader;
    char keeps_workers_apart[CACHE_LINE];
};

unsigned scan_worker_count(const struct selection *selection)
{
    const struct recording *recording = selection_recording(selection);
    uint64_t segments = 0, samples = 0;
    for (size_t i = 0; i < recording_segment_count(recording); i++) {
        const struct segment *segment = recording_segment(recording, i);
        if (selection_needs_segment(selection, segment)) {
            segments++;
            samples += segment->stored_count;
        }
    }
    uint64_t useful = MIN(segments, samples / SAMPLES_WORTH_A_WORKER);
    unsigned cpus = usable_cpu_count();
    return MAX(1, MIN(useful, MIN(cpus, MAX_WORKERS)));
}

static struct usp_error *scan_segment(void *workers, unsigned index, size_t task)
{
    struct worker *worker = (struct worker *)workers + index;
    const struct selection *selection = worker->sieve.selection;
    struct recording *recording = selection_recording(selection);
    const struct segment *segment = recording_segment(recording, task);
    if (!selection_needs_segment(selection, segment))
        return NULL;
    if (!worker->reader)
        TRY_ALLOC(worker->reader =
                      segment_reader_new(recording, selection_hides_inlines(selection)));
    TRY(segment_reader_start(worker->reader, segment));
    while (!segment_reader_has_ended(worker->reader) &&
           !selection_ends_before(selection, segment_reader_horizon(worker->reader)))
        TRY(segment_reader_read_chunk(worker->reader, sieve_consume, &worker->sieve));
    return NULL;
}

struct usp_error *scan_in_parallel(struct selection *selection, sample_visitor *visit,
                                   void *contexts, size_t context_size, unsigned worker_count)
{
    AUTO_FREE struct worker *workers = calloc(worker_count, sizeof(*workers));
    TRY_ALLOC(workers);
    for (unsigned i = 0; i < worker_count; i++)
        workers[i].sieve =
            (struct sieve){selection, visit, i ? (char *)contexts + i * context_size : contexts};
    struct usp_error *error = parallel_for(recording_segment_count(selection_recording(selection)),
                                           worker_count, scan_segment, workers);
    for (unsigned i = 0; i < worker_count; i++) {
        sieve_finish(&workers[i].sieve);
        segment_reader_free(workers[i].reader);
    }
    return error;
}

struct usp_error *scan_samples(struct selection *selection, sample_visitor *visit, void *context)
{
    return scan_in_parallel(selection, visit, context, 0, 1);
}

static struct usp_error *consume_if_selected(void *context, struct recorded_sample *sample)
{
    struct sieve *sieve = context;
    return selection_has_event(sieve->selection, sample->event) ? sieve_consume(sieve, sample)
                                                                : NULL;
}

struct usp_error *scan_and_consume(struct selection *selection, sample_visitor *visit,
                                   void *context)
{
    CLEANUP(sieve_finish) struct sieve sieve = {selection, visit, context};
    return recording_consume(selection_recording(selection), selection_hides_inlines(selection),
                             consume_if_selected, &sieve);
}
