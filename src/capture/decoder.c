#include "capture/decoder.h"

#include "base/clock.h"
#include "capture/frame_chain.h"
#include "capture/opening_index.h"
#include "capture/waits.h"
#include "events/trace_filter.h"
#include "unwind/copy_walker.h"

#define RIVAL_TICK_NS (10 * NS_PER_US)
#define RECENT_OPENINGS 64

struct lane_decoder {
    struct capture *capture;
    unsigned lane;
    struct timeline *timeline;
    struct map binary_kinds; /* plus one, by id */
    struct frame *frames;
    struct buffer extra;

    /* Without BPF. */
    struct copy_walker *walker;
    struct map rivals; /* by thread and event: the newest serial << 32 | its last tick */
    struct recent_opening {
        uint64_t id;
        struct opening opening;
    } recent_openings[RECENT_OPENINGS];
};

struct lane_decoder *lane_decoder_new(struct capture *capture, unsigned lane)
{
    struct lane_decoder *decoder = calloc(1, sizeof(*decoder));
    if (!decoder)
        return NULL;
    decoder->capture = capture;
    decoder->lane = lane;
    decoder->timeline = timeline_new();
    decoder->frames = calloc(MAX_KERNEL_FRAMES + capture->options.max_depth, sizeof(struct frame));
    bool copies = capture->options.unwinder == CAPTURE_COPY;
    if (decoder->timeline && decoder->frames &&
        (!copies || (decoder->walker = copy_walker_new(capture->tables))))
        return decoder;
    lane_decoder_free(decoder);
    return NULL;
}

void lane_decoder_free(struct lane_decoder *decoder)
{
    if (!decoder)
        return;
    timeline_free(decoder->timeline);
    map_free(&decoder->binary_kinds);
    free(decoder->frames);
    buffer_free(&decoder->extra);
    copy_walker_free(decoder->walker);
    map_free(&decoder->rivals);
    free(decoder);
}

void lane_decoder_forget(struct lane_decoder *decoder, uint64_t time)
{
    enum {
        SMALL = 4096
    };
    timeline_forget(decoder->timeline, time);
    if (decoder->binary_kinds.count > SMALL)
        map_clear(&decoder->binary_kinds);
    if (decoder->rivals.count > SMALL)
        map_clear(&decoder->rivals);
}

static bool is_generated(struct lane_decoder *decoder, uint32_t binary)
{
    uint64_t kind = map_get(&decoder->binary_kinds, binary);
    if (!kind) {
        const struct binary_info *info = binary_set_info(decoder->capture->binaries, binary);
        kind = 1 + (info ? info->kind : BINARY_FILE);
        (void)!map_put(&decoder->binary_kinds, binary, kind);
    }
    return kind == 1 + BINARY_JIT;
}

/* Completes a sample whose frames are in decoder->frames. */
static void name_sample(struct lane_decoder *decoder, struct sample *sample)
{
    const struct capture_consumer *consumer = &decoder->capture->consumer;
    uint32_t plain_binary = decoder->capture->kernel_binary;
    for (struct frame *frame = decoder->frames; frame < decoder->frames + sample->depth; frame++) {
        if (frame->binary == plain_binary)
            continue;
        if (is_generated(decoder, frame->binary))
            frame->offset =
                frame->is_return + consumer->jit_offset(consumer->context, frame->binary,
                                                        frame_lookup_offset(frame), sample->time);
        else
            plain_binary = frame->binary;
    }
    sample->frames = decoder->frames;
    timeline_name_thread(decoder->timeline, &sample->thread, sample->time);
    if (sample->is_idle)
        sample->thread.comm = sample->thread.process_name = "swapper";
}

static struct usp_error *pass_on(struct lane_decoder *decoder, const struct sample *sample)
{
    const struct capture_consumer *consumer = &decoder->capture->consumer;
    return consumer->sample(consumer->context, decoder->lane, sample);
}

/* Stores a tracepoint's record as perf's RAW field; false if the event's filter rejects it. */
static bool add_raw(struct lane_decoder *decoder, const struct live_event *event, struct bytes raw,
                    struct sample *sample)
{
    size_t padding = -(sizeof(uint32_t) + raw.size) % sizeof(uint64_t);
    decoder->extra.size = 0;
    buffer_put_u32(&decoder->extra, raw.size + padding);
    buffer_put(&decoder->extra, raw.data, raw.size);
    buffer_put(&decoder->extra, &(uint64_t){0}, padding);
    if (decoder->extra.failed)
        return true;
    sample->extra = buffer_bytes(&decoder->extra);
    uint8_t *copy = decoder->extra.data + sizeof(uint32_t);
    if (raw.size == MAX_RAW_SIZE)
        tracepoint_fit_fields(&event->spec.tracepoint, copy, raw.size);
    return !event->filter ||
           trace_filter_matches(event->filter, &(struct trace_hit){{copy, raw.size}, sample->cpu});
}

static const struct live_event *event_numbered(const struct lane_decoder *decoder, uint32_t id)
{
    return id < MAX_LIVE_EVENTS ? decoder->capture->events[id] : NULL;
}

static bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
    return mapping && address - mapping->start < mapping->end - mapping->start;
}

static void resolve_frames(struct lane_decoder *decoder, const struct record_head *head,
                           struct cursor kernel, struct cursor user, struct sample *sample)
{
    struct frame *frame = decoder->frames;
    for (bool is_return = !head->has_exact_kernel_top; cursor_left(&kernel); is_return = true)
        *frame++ = (struct frame){cursor_u64(&kernel), decoder->capture->kernel_binary, is_return};
    const struct image *image = timeline_image(decoder->timeline, head->pid, head->time);
    const struct mapping *mapping = NULL, *former = NULL;
    for (size_t at = 0; at < user.size; at += WORD_SIZE) {
        uint64_t word;
        memcpy(&word, user.data + at, sizeof(word));
        bool is_return = !(word & FRAME_IS_EXACT);
        /* Shifted back with its sign, for the sake of the vsyscall page. */
        uint64_t address = (int64_t)(word << 1) >> 1, inside = address - is_return;
        if (UNLIKELY(!mapping_holds(mapping, inside))) {
            /* Stacks tend to return to the binary that they left. */
            const struct mapping *left = mapping;
            mapping =
                mapping_holds(former, inside) ? former : image_find(image, inside, head->time);
            former = left;
        }
        *frame++ = mapping_frame(mapping, address, is_return);
    }
    sample->depth = frame - decoder->frames;
}

static struct usp_error *decode_bpf_record(struct lane_decoder *decoder, struct cursor *record)
{
    struct record_head head;
    const uint8_t *head_bytes = cursor_take(record, sizeof(head));
    if (!head_bytes)
        return NULL;
    memcpy(&head, head_bytes, sizeof(head));
    struct cursor kernel = cursor_slice(record, head.kernel_depth * WORD_SIZE);
    const uint8_t *raw =
        cursor_take(record, (record_words_before_user(&head) - head.kernel_depth) * WORD_SIZE);
    struct cursor user = cursor_slice(record, head.user_depth * WORD_SIZE);
    const struct live_event *event = event_numbered(decoder, head.event);
    struct sample sample = {head.event,           head.cpu,    head.time, head.period,
                            {head.pid, head.tid}, head.status, head.wait, head.is_idle};
    if (record->failed || !event ||
        (head.raw_size && !add_raw(decoder, event, (struct bytes){raw, head.raw_size}, &sample)))
        return NULL;
    TRY(buffer_check(&decoder->extra));
    AUTO_FREE struct sample *span = NULL;
    if (head.kind == RECORD_SWITCH_IN) {
        TRY(wait_table_end(decoder->capture->waits, head.tid, head.time, head.period, &span));
    } else {
        resolve_frames(decoder, &head, kernel, user, &sample);
        name_sample(decoder, &sample);
        if (head.kind == RECORD_SAMPLE)
            return pass_on(decoder, &sample);
        TRY(wait_table_begin(decoder->capture->waits, &sample, &span));
    }
    return span && span->period >= decoder->capture->options.min_block ? pass_on(decoder, span)
                                                                       : NULL;
}

struct usp_error *decode_delivery(struct lane_decoder *decoder, const struct delivery *delivery)
{
    vector_each(stored, &delivery->tracking) {
        struct tracking record = stored->record;
        record.comm = stored->comm;
        TRY(timeline_apply(decoder->timeline, &record));
    }
    struct cursor records = cursor_over(delivery->records.data, delivery->records.size);
    while (cursor_left(&records))
        TRY(decode_bpf_record(decoder, &records));
    return NULL;
}

static const struct opening *find_opening(struct lane_decoder *decoder, uint64_t id)
{
    struct recent_opening *recent = &decoder->recent_openings[id % RECENT_OPENINGS];
    if (recent->id != id && !opening_index_find(decoder->capture->openings, id, &recent->opening))
        return NULL;
    recent->id = id;
    return &recent->opening;
}

/* The rule of loses_to_rival in bpf/tasks.h. Rivals fire on one CPU, and so on one lane. */
static bool loses_to_rival(struct lane_decoder *decoder, const struct sample *sample,
                           uint32_t serial, bool is_clock)
{
    uint64_t key = (uint64_t)sample->thread.tid << 32 | sample->event;
    uint32_t now = sample->time / RIVAL_TICK_NS;
    struct map_entry *known = map_insert(&decoder->rivals, key, NULL);
    if (!known)
        return false;
    uint32_t newest = known->value >> 32;
    /* Negative for a sample from a ring that was drained later. */
    int64_t silence = (int32_t)(now - known->value) * (int64_t)RIVAL_TICK_NS;
    if (newest > serial && llabs(silence) < (int64_t)RIVAL_PATIENCE_NS)
        return true;
    known->value = (uint64_t)serial << 32 | now;
    return is_clock && newest && newest != serial && (uint64_t)silence < TWIN_DISTANCE_NS;
}

static enum stack_status walk_copy(struct lane_decoder *decoder, struct cursor *body,
                                   const struct image *image, struct sample *sample)
{
    struct stack_copy copy = {cursor_u64(body), COPIED_REGISTERS, .image = image,
                              .time = sample->time};
    if (copy.abi != PERF_SAMPLE_REGS_ABI_NONE)
        copy.registers = cursor_take(body, __builtin_popcountll(COPIED_REGISTERS) * WORD_SIZE);
    uint64_t size = cursor_u64(body);
    copy.stack.data = cursor_take(body, size);
    uint64_t valid = size ? cursor_u64(body) : 0;
    copy.stack.size = MIN(valid, size);
    /* A task that is exiting or inside execve has registers, but no stack that they point into. */
    if (body->failed || (sample->depth && !copy.stack.size))
        return STACK_KERNEL_ONLY;
    uint32_t depth;
    enum stack_status status = copy_walk(decoder->walker, &copy, decoder->frames + sample->depth,
                                         decoder->capture->options.max_depth, &depth);
    sample->depth += depth;
    return status;
}

static struct usp_error *decode_perf_sample(struct lane_decoder *decoder, struct cursor *body,
                                            int cpu)
{
    struct capture *capture = decoder->capture;
    const struct opening *opening = find_opening(decoder, cursor_u64(body));
    const struct live_event *event = opening ? event_numbered(decoder, opening->event) : NULL;
    /* Its event was closed long ago, so it has waited in the queue. */
    if (!event)
        return capture_note_loss(capture, LOSS_QUEUE_FULL, NOTE_ANY_EVENT, capture_now(capture), 1);
    struct sample sample = {.event = event->id, .cpu = cpu};
    sample.thread.pid = cursor_u32(body);
    sample.thread.tid = cursor_u32(body);
    sample.time = cursor_u64(body);
    sample.period = opening->sample_type & PERF_SAMPLE_PERIOD ? cursor_u64(body) : opening->period;
    struct cursor chain = cursor_slice(body, cursor_u64(body) * WORD_SIZE);
    if (capture->options.needs.attaches &&
        loses_to_rival(decoder, &sample, opening->serial, event->spec.kind == EVENT_CLOCK))
        return NULL;
    if (opening->sample_type & PERF_SAMPLE_RAW) {
        struct cursor raw = cursor_slice(body, cursor_u32(body));
        if (!add_raw(decoder, event, (struct bytes){raw.data, raw.size}, &sample))
            return NULL;
        TRY(buffer_check(&decoder->extra));
    }
    sample.depth = take_kernel_chain(&chain, capture->kernel_binary, decoder->frames);
    const struct image *image = timeline_image(decoder->timeline, sample.thread.pid, sample.time);
    if (decoder->walker) {
        sample.status = walk_copy(decoder, body, image, &sample);
    } else {
        struct frame_chain user = {chain, cursor_u64(body), image, sample.time, capture->tables};
        sample.status = check_frame_chain(&user, decoder->frames, &sample.depth,
                                          sample.depth + capture->options.max_depth);
    }
    sample.is_idle = !sample.thread.tid && sample.status == STACK_KERNEL_ONLY;
    name_sample(decoder, &sample);
    return pass_on(decoder, &sample);
}

struct usp_error *decode_ring(struct lane_decoder *decoder, struct bytes bytes, int cpu,
                              enum loss_cause loss_cause)
{
    struct capture *capture = decoder->capture;
    for (struct cursor records = cursor_over(bytes.data, bytes.size); cursor_left(&records);) {
        struct perf_event_header header;
        struct cursor body = next_perf_record(&records, &header);
        if (capture->programs) {
            /* The programs count their own losses, event by event. */
            cursor_u32(&body);
            if (header.type == PERF_RECORD_SAMPLE)
                TRY(decode_bpf_record(decoder, &body));
        } else if (header.type == PERF_RECORD_SAMPLE) {
            TRY(decode_perf_sample(decoder, &body, cpu));
        } else if (header.type == PERF_RECORD_THROTTLE || header.type == PERF_RECORD_UNTHROTTLE) {
            TRY(note_throttle(capture, header.type, body, cpu));
        } else if (header.type == PERF_RECORD_LOST || header.type == PERF_RECORD_LOST_SAMPLES) {
            bool is_ring = header.type == PERF_RECORD_LOST;
            const struct opening *opening =
                is_ring ? find_opening(decoder, cursor_u64(&body)) : NULL;
            uint64_t count = cursor_u64(&body);
            capture->lost_by_rings += is_ring ? count : 0;
            TRY(capture_note_loss(capture, is_ring ? loss_cause : LOSS_HARDWARE,
                                  opening ? opening->event : NOTE_ANY_EVENT, capture_now(capture),
                                  count));
        }
    }
    return NULL;
}
