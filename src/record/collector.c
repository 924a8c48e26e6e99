#include "record/collector.h"

struct collector_lane {
    struct spool_writer *writer;
    _Atomic uint64_t stacks[STACK_STATUS_COUNT];
};

struct usp_error *collector_init(struct collector *collector, struct chunk_sink *sink, int level,
                                 const struct binary_set_options *binaries,
                                 const struct symbolizer_options *names)
{
    struct binary_set_options live = *binaries;
    live.is_live = true;
    TRY(binary_set_new(&live, &collector->binaries));
    TRY(spool_source_new(sink, level, &collector->source));
    return symbolizer_new(names, collector->binaries, spool_symbol_sink(collector->source),
                          &collector->symbolizer);
}

void collector_free(struct collector *collector)
{
    vector_each(lane, &collector->lanes) {
        spool_writer_free((*lane)->writer);
        free(*lane);
    }
    vector_free(&collector->lanes);
    symbolizer_free(collector->symbolizer);
    spool_source_free(collector->source);
    binary_set_free(collector->binaries);
}

struct usp_error *collector_add_lanes(struct collector *collector, unsigned count)
{
    TRY_ALLOC(vector_reserve(&collector->lanes, count));
    while (collector->lanes.count < count) {
        AUTO_FREE struct collector_lane *lane = calloc(1, sizeof(*lane));
        TRY_ALLOC(lane);
        TRY(spool_writer_new(collector->source,
                             (struct frame_listener){symbolizer_request, collector->symbolizer},
                             &lane->writer));
        collector->lanes.items[collector->lanes.count++] = TAKE(lane);
    }
    return NULL;
}

static struct usp_error *take_sample(void *context, unsigned index, const struct sample *sample)
{
    struct collector_lane *lane = ((struct collector *)context)->lanes.items[index];
    atomic_fetch_add_explicit(&lane->stacks[sample->status], 1, memory_order_relaxed);
    return spool_write_sample(lane->writer, sample);
}

static struct usp_error *flush_lane(void *context, unsigned index)
{
    struct collector *collector = context;
    return spool_writer_flush(collector->lanes.items[index]->writer);
}

static uint64_t jit_offset(void *context, uint32_t binary, uint64_t address, uint64_t time)
{
    return symbolizer_jit_offset(((struct collector *)context)->symbolizer, binary, address, time);
}

static struct usp_error *take_event(void *context, const struct event_info *event)
{
    return spool_define_event(((struct collector *)context)->source, event);
}

static struct usp_error *take_binary(void *context, const struct mapped_file *mapped,
                                     const struct mapped_binary *binary)
{
    struct collector *collector = context;
    if (binary->is_new)
        TRY(spool_define_binary(collector->source, binary->info));
    return mapped ? symbolizer_saw_mapping(collector->symbolizer, mapped, binary->info) : NULL;
}

static struct usp_error *take_tracking(void *context, const struct tracking *record)
{
    return spool_add_tracking(((struct collector *)context)->source, record);
}

static struct usp_error *take_kernel_symbol(void *context, uint64_t address, uint64_t size,
                                            const char *name)
{
    return symbolizer_add_kernel_symbol(((struct collector *)context)->symbolizer, address, size,
                                        name);
}

static struct usp_error *take_note(void *context, const struct note *note)
{
    struct collector *collector = context;
    if (note->kind == NOTE_LOSS)
        collector->lost[note->cause] += note->count;
    collector->throttles += note->kind == NOTE_THROTTLE;
    return spool_add_note(collector->source, note);
}

struct capture_consumer collector_consumer(struct collector *collector)
{
    return (struct capture_consumer){take_sample,        flush_lane,  jit_offset,
                                     take_event,         take_binary, take_tracking,
                                     take_kernel_symbol, take_note,   collector};
}

struct tally collector_tally(const struct collector *collector)
{
    struct tally tally = {.throttles = collector->throttles};
    for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        tally.lost[cause] = collector->lost[cause];
    for (unsigned status = 0; status < STACK_STATUS_COUNT; status++) {
        vector_each(lane, &collector->lanes)
            tally.stacks[status] += (*lane)->stacks[status];
        tally.samples += tally.stacks[status];
    }
    return tally;
}

uint64_t tally_lost_samples(const struct tally *tally)
{
    uint64_t total = 0;
    for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        total += cause == LOSS_TRACKING ? 0 : tally->lost[cause];
    return total;
}
