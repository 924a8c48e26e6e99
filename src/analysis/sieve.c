#include "analysis/sieve.h"

#include "analysis/selection.h"
#include "analysis/terms.h"

#define MATCH_IS_KNOWN 0x80

void sieve_finish(struct sieve *sieve)
{
    sieve->selection->taken += sieve->counts.taken;
    sieve->selection->idle += sieve->counts.idle;
    vector_free(&sieve->function_matches);
    vector_free(&sieve->stack_matches);
    vector_free(&sieve->location_matches);
    patterns_free(sieve->patterns);
}

static struct usp_error *match_function(struct sieve *sieve, const struct function *function,
                                        uint8_t *matches)
{
    if (function->index >= sieve->function_matches.count)
        TRY_ALLOC(vector_resize(&sieve->function_matches, function->index + 1));
    uint8_t *known = &sieve->function_matches.items[function->index];
    if (!*known)
        *known = MATCH_IS_KNOWN | patterns_match(sieve->patterns, function->name);
    *matches |= *known;
    return NULL;
}

static struct usp_error *passes_patterns(struct sieve *sieve, const struct recorded_sample *sample,
                                         bool *passes)
{
    const struct filter *filter = &sieve->selection->filter;
    if (!sieve->patterns)
        TRY(patterns_new(filter, &sieve->patterns));
    TRY_ALLOC(vector_reserve(&sieve->stack_matches, sample->depth + 1));
    uint8_t *above = sieve->stack_matches.items;
    above[0] = 0;
    for (uint32_t i = sieve->matched_depth; i < sample->depth; i++) {
        above[i + 1] = above[i];
        for (uint32_t j = 0; j < sample->stack[i]->position_count; j++)
            TRY(match_function(sieve, sample->stack[i]->positions[j].function, &above[i + 1]));
    }
    sieve->matched_depth = sample->depth;
    *passes = !(above[sample->depth] & MATCHES_IGNORE) &&
              (!filter->focus.count || (above[sample->depth] & MATCHES_FOCUS));
    return NULL;
}

/* Code that is inlined into a function is that function's too, as it is to perf. */
static struct usp_error *match_location(const struct filter *filter,
                                        const struct location *location, bool *matches)
{
    *matches = false;
    if (!terms_match_binary(&filter->binaries, location->positions[0].function))
        return NULL;
    for (uint32_t i = 0; i < location->position_count && !*matches; i++)
        TRY(terms_match_function(&filter->functions, location->positions[i].function, matches));
    return NULL;
}

static struct usp_error *passes_place(struct sieve *sieve, const struct recorded_sample *sample,
                                      bool *passes)
{
    *passes = false;
    if (!sample->depth)
        return NULL;
    const struct location *location = sample->stack[sample->depth - 1];
    if (location->index >= sieve->location_matches.count)
        TRY_ALLOC(vector_resize(&sieve->location_matches, (size_t)location->index + 1));
    uint8_t *known = &sieve->location_matches.items[location->index];
    if (!*known) {
        TRY(match_location(&sieve->selection->filter, location, passes));
        *known = MATCH_IS_KNOWN | *passes;
    }
    *passes = *known != MATCH_IS_KNOWN;
    return NULL;
}

/* Sets the weight, and says whether the sample is in time. A span counts for the part that is. */
static bool weigh(const struct selection *selection, struct recorded_sample *sample)
{
    const struct filter *filter = &selection->filter;
    if (filter->weight != WEIGHT_SAMPLES)
        sample->weight = filter->weight == WEIGHT_WALL ? sample_wall_time(sample) : sample->period;
    if (LIKELY(!selection->limits_time))
        return true;
    if (sample->layout->kind != EVENT_OFF_CPU || !sample->period)
        return sample->time >= filter->from && sample->time < filter->until;
    uint64_t start = MAX(sample->time, filter->from);
    uint64_t end = MIN(sample->time + MIN(sample->period, ~sample->time), filter->until);
    if (filter->weight != WEIGHT_SAMPLES)
        sample->weight = end - start;
    return start < end;
}

struct usp_error *sieve_consume(void *context, struct recorded_sample *sample)
{
    struct sieve *sieve = context;
    const struct selection *selection = sieve->selection;
    const struct filter *filter = &selection->filter;
    sieve->shared_depth = MIN(sieve->shared_depth, sample->shared_depth);
    sieve->matched_depth = MIN(sieve->matched_depth, sample->shared_depth);
    if (UNLIKELY(sample->thread != sieve->last_thread)) {
        sieve->last_thread = sample->thread;
        sieve->takes_last_thread = selection_has_thread(selection, sample->thread);
    }
    bool passes = sieve->takes_last_thread && number_set_has(&selection->cpus, sample->cpu) &&
                  weigh(selection, sample);
    if (passes && (filter->binaries.count || filter->functions.count))
        TRY(passes_place(sieve, sample, &passes));
    if (passes && (filter->focus.count || filter->ignore.count))
        TRY(passes_patterns(sieve, sample, &passes));
    if (!passes)
        return NULL;
    if (sample->is_idle && !filter->includes_idle) {
        sieve->counts.idle += sample->count;
        return NULL;
    }
    sieve->counts.taken += sample->count;
    sample->shared_depth = sieve->shared_depth;
    sieve->shared_depth = sample->depth;
    return sieve->visit(sieve->context, sample);
}
