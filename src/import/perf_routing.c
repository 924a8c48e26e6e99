#include <inttypes.h>

#include "import/perf_importer.h"

/* `perf record --off-cpu` stamps its totals with the end of time, so that they sort last. */
#define FIRST_MADE_UP_TIME (UINT64_MAX << 32)
#define MISC_LOST_BY_FILTER (1U << 15)
#define LARGEST_ORDINARY_RECORD 4352 /* a mapping with the longest path */

static struct usp_error *malformed(struct perf_importer *importer, const struct perf_record *record)
{
    faults_add(&importer->job->faults, "a malformed record of type %u at offset %" PRIu64,
               record->type, record->offset);
    return NULL;
}

/* Without times on all records, the order of the file is the order of events. */
static void place_in_time(struct perf_importer *importer, const struct perf_record *record,
                          const struct perf_sample *fields, uint64_t *time, uint64_t *moment)
{
    bool has_time = (fields->fields & PERF_SAMPLE_TIME) && fields->time < FIRST_MADE_UP_TIME;
    bool is_timed = perf_trailer_fields(importer->header.events.items[0]) & PERF_SAMPLE_TIME;
    *time = has_time ? fields->time : is_timed ? importer->newest_time : 0;
    *moment = is_timed ? *time : record->serial;
    importer->newest_time = MAX(importer->newest_time, *time);
    importer->newest_moment = MAX(importer->newest_moment, *moment);
}

static struct usp_error *route_sample(struct perf_importer *importer,
                                      const struct perf_record *record)
{
    struct perf_sample fields;
    if (!perf_sample_parse(&record->event->layout, perf_record_body(record), &fields))
        return malformed(importer, record);
    const struct imported_event *event = perf_catalog_event(&importer->catalog, record->event);
    TRY_ALLOC(event);
    struct raw_sample sample;
    raw_sample_from(&fields, event, record->misc, &importer->scratch, &sample);
    TRY(buffer_check(&importer->scratch));
    place_in_time(importer, record, &fields, &sample.time, &sample.moment);
    return deferred_add_sample(&importer->deferred, &sample);
}

static struct usp_error *route_deferred(struct perf_importer *importer,
                                        const struct perf_record *record, struct cursor *body,
                                        const struct perf_sample *trailer)
{
    uint64_t cookie = cursor_u64(body), count = cursor_u64(body);
    if (body->failed || count > cursor_left(body) / sizeof(uint64_t))
        return malformed(importer, record);
    int32_t tid = trailer->fields & PERF_SAMPLE_TID ? trailer->tid : -1;
    return deferred_add_chain(&importer->deferred, tid, cookie,
                              (struct words){body->data + body->position, count});
}

static struct usp_error *add_note(struct perf_importer *importer, const struct note *note)
{
    importer->job->summary.lost += note->count;
    return spool_add_note(importer->job->source, note);
}

static struct usp_error *route_note(struct perf_importer *importer,
                                    const struct perf_record *record, struct cursor *body,
                                    const struct perf_sample *trailer, uint64_t time)
{
    uint64_t first = cursor_u64(body);
    uint64_t second = record->type == PERF_RECORD_LOST_SAMPLES ? 0 : cursor_u64(body);
    if (body->failed)
        return malformed(importer, record);
    struct note note = {
        .kind = NOTE_LOSS,
        .time = time,
        .event = perf_catalog_note_event(&importer->catalog, record->event),
        .cpu = trailer->fields & PERF_SAMPLE_CPU ? MAX((int32_t)trailer->cpu, CPU_UNKNOWN)
                                                 : CPU_UNKNOWN,
    };
    if (record->type == PERF_RECORD_LOST) {
        note.cause = LOSS_RING_FULL;
        note.count = second;
        importer->lost_in_rings += second;
    } else if (record->type != PERF_RECORD_LOST_SAMPLES) {
        note.kind = record->type == PERF_RECORD_THROTTLE ? NOTE_THROTTLE : NOTE_UNTHROTTLE;
        note.time = first;
    } else if (!trailer->time && (record->event->attr.read_format & PERF_FORMAT_LOST)) {
        /* perf's own total, which counts again what the LOST records said. */
        importer->lost_in_totals += first;
        return NULL;
    } else {
        note.cause = LOSS_HARDWARE;
        note.count = first;
    }
    return add_note(importer, &note);
}

struct usp_error *perf_importer_settle_losses(struct perf_importer *importer)
{
    if (importer->lost_in_totals <= importer->lost_in_rings)
        return NULL;
    struct note note = {NOTE_LOSS,   importer->newest_time, NOTE_ANY_EVENT,
                        CPU_UNKNOWN, LOSS_RING_FULL,        importer->lost_in_totals};
    note.count -= importer->lost_in_rings;
    return add_note(importer, &note);
}

/* A damaged type or size can make a sample with its stack copy look like any other record. */
static bool may_hold_stack_copy(const struct perf_importer *importer,
                                const struct perf_record *record)
{
    return importer->header.has_stack_copies && record->bytes.size > LARGEST_ORDINARY_RECORD &&
           !(record->type >= RECORD_ATTR && record->type <= RECORD_LAST_KNOWN) &&
           !(record->type >= RECORD_SIMPLEPERF_FIRST && record->type <= RECORD_SIMPLEPERF_LAST);
}

static struct usp_error *carry(struct perf_importer *importer, const struct perf_record *record,
                               uint64_t time)
{
    if (may_hold_stack_copy(importer, record))
        return malformed(importer, record);
    enum carried_kind kind = record->type == RECORD_AUXTRACE ? CARRIED_AUX : CARRIED_RECORD;
    return spool_add_carried(importer->job->source,
                             &(struct carried){kind, record->type, time, record->bytes});
}

static struct usp_error *route_kernel_record(struct perf_importer *importer,
                                             const struct perf_record *record)
{
    struct bytes body = perf_record_body(record);
    struct perf_sample trailer;
    uint64_t time, moment;
    /* Nothing says that a record of an unknown type has a trailer. */
    if (record->type > RECORD_CALLCHAIN_DEFERRED)
        return carry(importer, record, importer->newest_time);
    if (!perf_trailer_take(perf_trailer_fields(record->event), &body, &trailer))
        return malformed(importer, record);
    place_in_time(importer, record, &trailer, &time, &moment);
    struct cursor cursor = cursor_over(body.data, body.size);
    switch (record->type) {
    case RECORD_CALLCHAIN_DEFERRED:
        return route_deferred(importer, record, &cursor, &trailer);
    case PERF_RECORD_LOST_SAMPLES:
        if (record->misc & MISC_LOST_BY_FILTER)
            return carry(importer, record, time);
        return route_note(importer, record, &cursor, &trailer, time);
    case PERF_RECORD_LOST:
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        return route_note(importer, record, &cursor, &trailer, time);
    default:
        break;
    }
    enum record_use use;
    TRY(machine_read_record(&importer->machine, record, body, time, moment, &use));
    if (use == RECORD_IS_MALFORMED)
        return malformed(importer, record);
    return use == RECORD_IS_TO_CARRY ? carry(importer, record, time) : NULL;
}

struct usp_error *perf_importer_route(struct perf_importer *importer,
                                      const struct perf_record *record)
{
    if (LIKELY(record->type == PERF_RECORD_SAMPLE))
        return route_sample(importer, record);
    if (record->event)
        return route_kernel_record(importer, record);
    switch (record->type) {
    case RECORD_ATTR: /* the catalog carries these, for files too */
    case RECORD_FINISHED_ROUND:
    case RECORD_SIMPLEPERF_UNWINDING_RESULT: /* registers and a stack copy */
        return NULL;
    case RECORD_SIMPLEPERF_SYMBOL:
        return job_keeps_private_text(importer->job) ? carry(importer, record, 0) : NULL;
    case RECORD_AUXTRACE:
        return carry(importer, record, importer->newest_time);
    default:
        return carry(importer, record, 0);
    }
}
