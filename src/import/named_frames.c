#include "import/named_frames.h"

#include "base/text.h"

/* A function has a range of made-up offsets, one for each of its lines and inline chains. */
#define PLACES_PER_FUNCTION (1u << 20)
#define NO_MODULE "[unknown]"

struct usp_error *named_output_flush(struct named_output *output)
{
    TRY(spool_writer_flush(output->writer));
    return spool_source_flush(output->job->source);
}

static struct usp_error *on_tick(void *context, bool is_silent)
{
    struct named_output *output = context;
    uint64_t now = clock_now();
    (void)is_silent;
    if (now < output->next_flush)
        return NULL;
    output->next_flush = now + FLUSH_INTERVAL;
    return named_output_flush(output);
}

struct usp_error *named_output_open(struct named_output *output)
{
    TRY(spool_writer_new(output->job->source, (struct frame_listener){0}, &output->writer));
    output->next_flush = clock_now() + FLUSH_INTERVAL;
    output->job->tick = on_tick;
    output->job->tick_context = output;
    return NULL;
}

void named_output_free(struct named_output *output)
{
    if (output->writer)
        spool_writer_free(output->writer);
    intern_free(&output->events);
    intern_free(&output->modules);
    intern_free(&output->functions);
    intern_free(&output->places);
    vector_free(&output->next_offsets);
    vector_free(&output->frames);
    buffer_free(&output->key);
}

struct usp_error *named_output_event(struct named_output *output, struct event_info *event)
{
    size_t known = output->events.keys.count;
    TRY_ALLOC((event->id = intern_string(&output->events, event->name)) != INTERN_NONE);
    if (event->id >= MAX_EVENTS)
        return error_new(USP_ERROR_LIMIT, "%s has more than %u events; split it", output->job->name,
                         MAX_EVENTS);
    return event->id == known ? spool_define_event(output->job->source, event) : NULL;
}

static struct usp_error *find_binary(struct named_output *output, const char *module,
                                     uint32_t *binary)
{
    size_t known = output->modules.keys.count;
    uint32_t id = intern_string(&output->modules, module);
    TRY_ALLOC(id != INTERN_NONE);
    struct binary_info info = {.id = *binary = id + 1, .kind = BINARY_NAMED, .path = module};
    return id == known ? spool_define_binary(output->job->source, &info) : NULL;
}

static enum disclosure disclosure_for(const struct named_output *output, const char *module)
{
    const struct symbolizer_options *options = &output->job->options->symbols;
    struct binary_info binary = {.kind = BINARY_NAMED, .path = module};
    return disclosure_of(&binary, options->policy, options->keep_patterns,
                         options->keep_pattern_count);
}

static struct usp_error *add_place(struct named_output *output, const char *module,
                                   const struct source_position *positions, size_t count)
{
    struct symbol_sink sink = spool_symbol_sink(output->job->source);
    struct function_symbol function = {.size = PLACES_PER_FUNCTION};
    enum disclosure disclosure = disclosure_for(output, module);
    TRY(find_binary(output, module, &function.binary));
    output->key.size = 0;
    buffer_put_u32(&output->key, function.binary);
    buffer_put_text(&output->key, positions[count - 1].function);
    TRY(buffer_check(&output->key));
    uint32_t id = intern(&output->functions, output->key.data, output->key.size);
    TRY_ALLOC(id != INTERN_NONE);
    function.start = (id + 1ULL) * PLACES_PER_FUNCTION;
    function.name = disclosure != DISCLOSE_NOTHING ? positions[count - 1].function : NULL;
    if (id == output->next_offsets.count) {
        TRY_ALLOC(vector_push(&output->next_offsets, function.start + 1));
        TRY(sink.function(sink.context, &function));
    }
    struct frame frame = {function.start, function.binary};
    uint64_t *next = &output->next_offsets.items[id];
    if (disclosure == DISCLOSE_SOURCES && (count > 1 || positions[0].file) &&
        *next % PLACES_PER_FUNCTION) {
        frame.offset = (*next)++;
        struct source_chain chain = {frame.binary, frame.offset, count, positions};
        TRY(sink.chain(sink.context, &chain));
    }
    TRY_ALLOC(vector_push(&output->frames, frame));
    return NULL;
}

static void put_string(struct buffer *key, const char *text)
{
    buffer_put(key, text, strlen(text) + 1);
}

struct usp_error *named_output_frame(struct named_output *output, const char *module,
                                     const struct source_position *positions, size_t count,
                                     struct frame *frame)
{
    struct buffer *key = &output->key;
    key->size = 0;
    put_string(key, module ?: NO_MODULE);
    for (size_t i = 0; i < count; i++) {
        put_string(key, positions[i].function);
        put_string(key, positions[i].file ?: "");
        buffer_put_varint(key, positions[i].line);
    }
    TRY(buffer_check(key));
    uint32_t id = intern(&output->places, key->data, key->size);
    TRY_ALLOC(id != INTERN_NONE);
    if (id == output->frames.count)
        TRY(add_place(output, module ?: NO_MODULE, positions, count));
    *frame = output->frames.items[id];
    return NULL;
}

struct usp_error *named_output_write(struct named_output *output, const struct sample *sample,
                                     uint64_t weight)
{
    summary_count(&output->job->summary, sample->status, weight);
    return spool_write_sample(output->writer, sample);
}

bool parse_truncation_mark(const char *name, enum stack_status *status)
{
    static const char start[] = "[truncated: ";
    if (LIKELY(*name != '[') || !starts_with(name, start))
        return false;
    const char *reason = name + strlen(start);
    for (enum stack_status known = STACK_MAX_DEPTH; known < STACK_STATUS_COUNT; known++) {
        const char *word = stack_status_name(known);
        if (starts_with(reason, word) && !strcmp(reason + strlen(word), "]")) {
            *status = known;
            return true;
        }
    }
    return false;
}
