#include <ctype.h>

#include "analysis/selection.h"
#include "analysis/sieve.h"
#include "analysis/terms.h"
#include "analysis/time_filter.h"
#include "base/clock.h"

#define DEFAULT_SAMPLE_INTERVAL NS_PER_MS
#define MAX_EVENT_NAME_SIZE 1024
#define MAX_EVENTS_LISTED 12

static struct usp_error *parse_numbers(const filter_terms *terms, const char *option,
                                       number_set *set)
{
    vector_each(term, terms) {
        for (char *next = (char *)*term;; next++) {
            struct number_range range = {-1, -1};
            if (isdigit((unsigned char)*next))
                range.first = range.last = strtoll(next, &next, 10);
            if (*next == '-' && isdigit((unsigned char)next[1]))
                range.last = strtoll(next + 1, &next, 10);
            if (range.first < 0 || range.last < range.first || (*next && *next != ','))
                return error_new(USP_ERROR_USAGE, "--%s: '%s' is no list of numbers, such as 1,4-7",
                                 option, *term);
            TRY_ALLOC(vector_push(set, range));
            if (!*next)
                break;
        }
    }
    return NULL;
}

bool selection_has_thread(const struct selection *selection, const struct recorded_thread *thread)
{
    const struct filter *filter = &selection->filter;
    const struct thread_info *info = &thread->info;
    return number_set_has(&selection->pids, info->pid) &&
           number_set_has(&selection->tids, info->tid) &&
           (terms_match(&filter->comms, info->comm) ||
            terms_match(&filter->comms, info->process_name)) &&
           terms_match(&filter->thread_names, info->comm) &&
           terms_match(&filter->hosts, thread->source->host) &&
           terms_match_label(&filter->labels, info->labels);
}

static bool measures_time(const struct event_info *event)
{
    return !event->is_aggregated && (event->kind == EVENT_CLOCK || event->kind == EVENT_OFF_CPU ||
                                     (event->kind == EVENT_COUNTER && event->frequency));
}

uint64_t sample_wall_time(const struct recorded_sample *sample)
{
    const struct event_info *event = sample->layout;
    if (!measures_time(event))
        return 0;
    return event->kind == EVENT_COUNTER ? NS_PER_SECOND / event->frequency : sample->period;
}

uint64_t recording_sample_interval(const struct recording *recording)
{
    for (size_t i = 0; i < recording_event_count(recording); i++) {
        const struct event_info *event = &recording_event(recording, i)->info;
        if (event->kind == EVENT_OFF_CPU || !measures_time(event))
            continue;
        uint64_t interval = event->frequency ? NS_PER_SECOND / event->frequency : event->period;
        if (interval)
            return interval;
    }
    return DEFAULT_SAMPLE_INTERVAL;
}

/* Lists the events, or only those that `chosen` has. */
static const char *list_events(const struct recording *recording, const bool *chosen,
                               struct buffer *list)
{
    size_t listed = 0;
    for (size_t i = 0; i < recording_event_count(recording); i++)
        if ((!chosen || chosen[i]) && listed++ < MAX_EVENTS_LISTED)
            buffer_printf(list, "%s%s", list->size ? ", " : "",
                          recording_event(recording, i)->info.name);
    if (listed > MAX_EVENTS_LISTED)
        buffer_printf(list, " and %zu more", listed - MAX_EVENTS_LISTED);
    return listed ? buffer_text(list) : "none";
}

/* `cycles` also means `cycles:ppp`, unless some event has just that name. */
static bool take_events_named(struct selection *selection, const char *term, bool drops_modifiers)
{
    bool found = false;
    for (size_t i = 0; i < selection->takes_event.count; i++) {
        const char *name = recording_event(selection->recording, i)->info.name;
        const char *colon = strrchr(name, ':');
        char stem[MAX_EVENT_NAME_SIZE];
        if (drops_modifiers && colon) {
            snprintf(stem, sizeof(stem), "%.*s", (int)(colon - name), name);
            name = stem;
        }
        if (term_matches(term, name))
            found = selection->takes_event.items[i] = true;
    }
    return found;
}

static struct usp_error *take_named_events(struct selection *selection)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    vector_each(term, &selection->filter.events)
        if (!take_events_named(selection, *term, false) &&
            !take_events_named(selection, *term, true))
            return error_new(USP_ERROR_NOT_FOUND, "the recording has no event '%s'; it has %s",
                             *term, list_events(selection->recording, NULL, &list));
    for (size_t i = 0; i < selection->takes_event.count; i++) {
        const struct event_info *event = &recording_event(selection->recording, i)->info;
        if (selection->takes_event.items[i] && selection->filter.weight == WEIGHT_WALL &&
            !measures_time(event))
            return error_new(USP_ERROR_USAGE,
                             "%s does not measure time; use --weight samples or period",
                             event->name);
    }
    return NULL;
}

static struct usp_error *take_default_events(struct selection *selection,
                                             const struct observer *observer)
{
    bool is_wall = selection->filter.weight == WEIGHT_WALL;
    bool has_first = false, has_any = false, leaves_out = false;
    for (size_t i = 0; i < selection->takes_event.count; i++) {
        const struct recorded_event *event = recording_event(selection->recording, i);
        bool takes = !is_wall || measures_time(&event->info);
        if (selection->filter.wants_one_scale && !(is_wall && event->info.kind == EVENT_OFF_CPU)) {
            takes &= !has_first && event->stored_count;
            has_first |= takes;
        }
        selection->takes_event.items[i] = takes;
        has_any |= takes;
        leaves_out |= !takes && event->stored_count;
    }
    if (leaves_out && !has_any)
        return error_new(USP_ERROR_USAGE,
                         "no event of the recording measures time; use --weight samples or period");
    CLEANUP(buffer_free) struct buffer taken = {0};
    CLEANUP(buffer_free) struct buffer all = {0};
    if (leaves_out)
        observer_notice(observer, "using %s; -e chooses among %s",
                        list_events(selection->recording, selection->takes_event.items, &taken),
                        list_events(selection->recording, NULL, &all));
    return NULL;
}

struct usp_error *selection_new(struct recording *recording, const struct filter *given,
                                const struct observer *observer, struct selection **made)
{
    AUTO(selection) *selection = calloc(1, sizeof(*selection));
    TRY_ALLOC(selection);
    selection->recording = recording;
    selection->filter = *given;
    struct filter *filter = &selection->filter;
    if (filter->time)
        TRY(parse_time_filter(filter->time, recording_time_range(recording), &filter->from,
                              &filter->until));
    if (!filter->until)
        filter->until = UINT64_MAX;
    selection->limits_time = filter->from || filter->until != UINT64_MAX;
    TRY(parse_numbers(&filter->pids, "pid", &selection->pids));
    TRY(parse_numbers(&filter->tids, "tid", &selection->tids));
    TRY(parse_numbers(&filter->cpus, "cpu", &selection->cpus));
    struct patterns *patterns;
    TRY(patterns_new(filter, &patterns));
    patterns_free(patterns);
    TRY_ALLOC(vector_resize(&selection->takes_event, recording_event_count(recording)));
    TRY(filter->events.count ? take_named_events(selection)
                             : take_default_events(selection, observer));
    *made = TAKE(selection);
    return NULL;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    vector_free(&selection->pids);
    vector_free(&selection->tids);
    vector_free(&selection->cpus);
    vector_free(&selection->takes_event);
    free(selection);
}

struct recording *selection_recording(const struct selection *selection)
{
    return selection->recording;
}

enum weight selection_weight(const struct selection *selection)
{
    return selection->filter.weight;
}

bool selection_hides_inlines(const struct selection *selection)
{
    return selection->filter.hides_inlines;
}

bool selection_has_event(const struct selection *selection, const struct recorded_event *event)
{
    return event->index < selection->takes_event.count &&
           selection->takes_event.items[event->index];
}

struct time_range selection_time_range(const struct selection *selection)
{
    struct time_range range = recording_time_range(selection->recording);
    range.first = MAX(range.first, selection->filter.from);
    range.last = MAX(range.first, MIN(range.last, selection->filter.until - 1));
    return range;
}

bool selection_ends_before(const struct selection *selection, uint64_t time)
{
    return selection->limits_time && time >= selection->filter.until;
}

bool selection_needs_segment(const struct selection *selection, const struct segment *segment)
{
    return selection_has_event(selection, segment->event) &&
           segment->times.last >= selection->filter.from &&
           !selection_ends_before(selection, segment->times.first) &&
           terms_match(&selection->filter.hosts, segment->source->host);
}

bool selection_has_note(const struct selection *selection, const struct recorded_note *note)
{
    return note->note.time >= selection->filter.from &&
           !selection_ends_before(selection, note->note.time) &&
           (!note->event || selection_has_event(selection, note->event) ||
            (!selection->filter.events.count && !note->event->stored_count)) &&
           (note->note.cpu == CPU_UNKNOWN || number_set_has(&selection->cpus, note->note.cpu)) &&
           terms_match(&selection->filter.hosts, note->source->host);
}

struct selection_counts selection_counts(const struct selection *selection)
{
    return (struct selection_counts){selection->taken, selection->idle};
}
