#include "export/pprof_series.h"

#include "base/clock.h"
#include "export/pprof.h"
#include "export/wall_clock.h"

/* A recorder's writers flush once a second, each in its own time. */
#define QUIET_TIME (2500 * NS_PER_MS)
#define DEFAULT_MAX_OPEN 256

struct open_interval {
    uint64_t start;
    struct pprof *profile;
    struct outlet out; /* into `bytes` */
    struct buffer bytes;
    uint64_t opened_at, grew_at; /* by clock_now */
    bool has_grown;              /* since `grew_at` */
};

static void open_interval_free(struct open_interval *interval)
{
    pprof_free(interval->profile);
    outlet_free(&interval->out);
    buffer_free(&interval->bytes);
    free(interval);
}
DEFINE_AUTO(open_interval, open_interval_free)

static struct usp_error *collect(void *buffer, const void *data, size_t size)
{
    buffer_put(buffer, data, size);
    return buffer_check(buffer);
}

static struct usp_error *deliver_first(struct pprof_series *series)
{
    AUTO(open_interval) *interval = series->open.items[0];
    vector_drop_first(&series->open, 1);
    struct pprof_summary summary = {interval->start, series->interval, series->lost};
    series->last_used = NULL;
    series->lost = 0;
    series->delivered_until = interval->start + series->interval;
    TRY(pprof_finish(interval->profile, &summary));
    return series->deliver(series->context, interval->start, buffer_bytes(&interval->bytes));
}

static struct usp_error *use_interval(struct pprof_series *series, uint64_t start)
{
    size_t place = vector_partition_point(&series->open, each, (*each)->start < start);
    if (place == series->open.count || series->open.items[place]->start != start) {
        AUTO(open_interval) *interval = calloc(1, sizeof(*interval));
        TRY_ALLOC(interval && vector_reserve(&series->open, series->open.count + 1));
        interval->out = (struct outlet){collect, &interval->bytes};
        TRY_ALLOC(interval->profile = pprof_new(series->weight, &interval->out));
        interval->start = start;
        interval->opened_at = clock_now();
        for (size_t i = series->open.count++; i > place; i--)
            series->open.items[i] = series->open.items[i - 1];
        series->open.items[place] = TAKE(interval);
    }
    series->last_used = series->open.items[place];
    return NULL;
}

struct usp_error *pprof_series_add(void *context, const struct recorded_sample *given)
{
    struct pprof_series *series = context;
    struct recorded_sample sample = *given;
    if (series->source != sample.thread->source) {
        series->source = sample.thread->source;
        series->wall_offset = source_wall_offset(series->source);
    }
    uint64_t time = MAX(sample.time + series->wall_offset, series->delivered_until);
    if (!series->last_used || time - series->last_used->start >= series->interval) {
        TRY(use_interval(series, time - time % series->interval));
        sample.shared_depth = 0;
    }
    series->last_used->has_grown = true;
    TRY(pprof_add(series->last_used->profile, &sample));
    size_t max_open = series->max_open ? series->max_open : DEFAULT_MAX_OPEN;
    return series->open.count > max_open ? deliver_first(series) : NULL;
}

struct usp_error *pprof_series_deliver(struct pprof_series *series, bool is_last)
{
    uint64_t now = clock_now();
    vector_each(interval, &series->open) {
        if ((*interval)->has_grown)
            (*interval)->grew_at = now;
        (*interval)->has_grown = false;
    }
    while (series->open.count) {
        const struct open_interval *first = series->open.items[0];
        /* The source's clock may differ from this machine's, so only lengths are compared. */
        bool is_over = series->open.count > 1 || now - first->opened_at >= series->interval;
        if (!is_last && (!is_over || now - first->grew_at < QUIET_TIME))
            break;
        TRY(deliver_first(series));
    }
    return NULL;
}

static struct usp_error *count_loss(void *context, const struct recorded_note *note)
{
    struct pprof_series *series = context;
    if (note->note.kind == NOTE_LOSS && note->note.cause != LOSS_TRACKING)
        series->lost += note->note.count;
    return NULL;
}

struct usp_error *pprof_series_write(struct pprof_series *series, struct selection *selection)
{
    /* Each source has its own clock, so only with one is time order also the wall clock's. */
    series->max_open = recording_source_count(selection_recording(selection)) > 1 ? SIZE_MAX : 1;
    struct timeline_visitor visitor = {pprof_series_add, count_loss, .context = series};
    TRY(scan_in_time_order(selection, &visitor));
    return pprof_series_deliver(series, true);
}

void pprof_series_free(struct pprof_series *series)
{
    vector_each(interval, &series->open)
        open_interval_free(*interval);
    vector_free(&series->open);
}
