#include "import/raw_sample.h"

/* What follows the known fields is kept, unless it is large enough to be part of a stack copy. */
#define MAX_REST_BESIDE_STACK 16

void raw_sample_from(const struct perf_sample *fields, const struct imported_event *event,
                     uint16_t misc, struct buffer *scratch, struct raw_sample *sample)
{
    const struct perf_event_attr *attr = &event->perf->attr;
    bool has_stack = fields->fields & PERF_SAMPLE_STACK_USER;
    bool has_ids = fields->fields & PERF_SAMPLE_TID;
    scratch->size = 0;
    if (event->extra_fields || fields->rest.size) {
        perf_sample_put(scratch, fields, event->extra_fields);
        if (has_stack && fields->rest.size > MAX_REST_BESIDE_STACK && !scratch->failed)
            scratch->size -= fields->rest.size;
    }
    *sample = (struct raw_sample){
        .event = event,
        .period = fields->period,
        .ip = fields->ip,
        .pid = has_ids ? fields->pid : -1,
        .tid = has_ids ? fields->tid : -1,
        .cpu =
            fields->fields & PERF_SAMPLE_CPU ? MAX((int32_t)fields->cpu, CPU_UNKNOWN) : CPU_UNKNOWN,
        .mode = misc & PERF_RECORD_MISC_CPUMODE_MASK,
        .chain = fields->callchain,
        .stack = fields->stack,
        .extra = buffer_bytes(scratch),
    };
    if (!(fields->fields & PERF_SAMPLE_PERIOD))
        sample->period = attr->freq || !attr->sample_period ? 1 : attr->sample_period;
    if (has_stack)
        sample->registers = fields->user_registers;
}

static void store_words(struct buffer *out, struct words words)
{
    buffer_put(out, words.data, words.count * sizeof(uint64_t));
}

void raw_sample_store(struct buffer *out, const struct raw_sample *sample)
{
    buffer_put(out, sample, sizeof(*sample));
    store_words(out, sample->chain);
    store_words(out, sample->deferred_chain);
    store_words(out, sample->registers.values);
    buffer_put(out, sample->stack.data, sample->stack.size);
    buffer_put(out, sample->extra.data, sample->extra.size);
}

static void load_words(struct cursor *stored, struct words *words)
{
    words->data = cursor_take(stored, words->count * sizeof(uint64_t));
}

void raw_sample_load(struct cursor *stored, struct raw_sample *sample)
{
    memcpy(sample, stored->data + stored->position, sizeof(*sample));
    cursor_take(stored, sizeof(*sample));
    load_words(stored, &sample->chain);
    load_words(stored, &sample->deferred_chain);
    load_words(stored, &sample->registers.values);
    sample->stack.data = cursor_take(stored, sample->stack.size);
    sample->extra.data = cursor_take(stored, sample->extra.size);
}
