#include "api/arguments.h"
#include "api/destination.h"
#include "import/named_frames.h"
#include "model/properties.h"

struct usp_writer {
    struct observer observer;
    struct destination destination;
    struct import_options options;
    struct import_job job;
    struct named_output output;
    VECTOR(struct source_position) positions;
    VECTOR(struct frame) frames;
};

static void writer_free(struct usp_writer *writer)
{
    named_output_free(&writer->output);
    spool_source_free(writer->job.source);
    destination_free(&writer->destination);
    vector_free(&writer->positions);
    vector_free(&writer->frames);
    free(writer);
}
DEFINE_AUTO(usp_writer, writer_free)

struct usp_error *usp_writer_open(const struct usp_writer_options *options,
                                  struct usp_writer **writer)
{
    REQUIRE(writer);
    *writer = NULL;
    struct usp_writer_options own;
    TRY(READ_SIZED(own, options));
    AUTO(usp_writer) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    made->observer = observer_for(own.notice, own.context);
    made->job = (struct import_job){"the recording", &made->options};
    made->output.job = &made->job;
    TRY(destination_open(&made->destination, own.output, (struct callback){own.write, own.context},
                         &made->observer));
    TRY(spool_source_new(&made->destination.sink, SPOOL_DEFAULT_LEVEL, &made->job.source));
    TRY(spool_set_property(made->job.source, PROPERTY_WRITER, "unspool " UNSPOOL_VERSION));
    TRY(spool_set_property(made->job.source, PROPERTY_UNWINDER, "imported"));
    TRY(named_output_open(&made->output));
    TRY(destination_begin(&made->destination));
    *writer = TAKE(made);
    return NULL;
}

struct usp_error *usp_writer_set_property(struct usp_writer *writer, const char *key,
                                          const char *value)
{
    REQUIRE(writer);
    REQUIRE(key);
    REQUIRE(value);
    return spool_set_property(writer->job.source, key, value);
}

static struct usp_error *read_status(const char *truncation, enum stack_status *status)
{
    *status = STACK_COMPLETE;
    if (!truncation)
        return NULL;
    for (*status = STACK_MAX_DEPTH; *status < STACK_STATUS_COUNT; ++*status)
        if (!strcmp(stack_status_name(*status), truncation))
            return NULL;
    return error_new(USP_ERROR_USAGE, "'%s' is no reason for a cut stack; use one such as %s",
                     truncation, stack_status_name(STACK_MAX_DEPTH));
}

/* A run of inlined frames and the one that they are in become one. */
static struct usp_error *read_frames(struct usp_writer *writer, const struct usp_sample *sample)
{
    writer->frames.count = writer->positions.count = 0;
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct usp_frame *given = &sample->frames[i];
        if (!given->function)
            return error_new(USP_ERROR_USAGE, "frame %zu of a sample has no function", i);
        TRY_ALLOC(vector_push(&writer->positions,
                              (struct source_position){given->function, given->file, given->line}));
        if (given->flags & USP_FRAME_INLINED && i + 1 < sample->frame_count)
            continue;
        struct frame frame;
        TRY(named_output_frame(&writer->output, given->binary, writer->positions.items,
                               writer->positions.count, &frame));
        TRY_ALLOC(vector_push(&writer->frames, frame));
        writer->positions.count = 0;
    }
    return NULL;
}

struct usp_error *usp_writer_add(struct usp_writer *writer, const struct usp_sample *sample)
{
    REQUIRE(writer);
    struct usp_sample own;
    TRY(READ_SIZED(own, sample));
    if (!own.event || (unsigned)own.event_kind > USP_EVENT_OFF_CPU ||
        (own.frame_count && !own.frames))
        return error_new(USP_ERROR_USAGE,
                         "a sample needs an event, a known kind, and frames if it counts any");
    struct sample stored = {
        .cpu = MAX(own.cpu, CPU_UNKNOWN),
        .time = own.time,
        .period = own.period ?: 1,
        .thread = {own.pid, own.tid, own.comm ?: "", own.process ?: own.comm ?: "", own.labels},
        .wait = own.event_kind == USP_EVENT_OFF_CPU ? WAIT_SLEEPING : WAIT_NONE,
    };
    struct event_info event = {.kind = (enum event_kind)own.event_kind, .name = own.event};
    TRY(read_status(own.truncation, &stored.status));
    TRY(read_frames(writer, &own));
    TRY(named_output_event(&writer->output, &event));
    stored.event = event.id;
    stored.depth = MIN(writer->frames.count, UINT32_MAX);
    stored.frames = writer->frames.items;
    return spool_write_sample(writer->output.writer, &stored);
}

struct usp_error *usp_writer_mark(struct usp_writer *writer, uint64_t time, const char *text)
{
    REQUIRE(writer);
    REQUIRE(text);
    return spool_add_note(writer->job.source, &(struct note){NOTE_MARK, time, NOTE_ANY_EVENT,
                                                             CPU_UNKNOWN, .text = text});
}

struct usp_error *usp_writer_flush(struct usp_writer *writer)
{
    REQUIRE(writer);
    return named_output_flush(&writer->output);
}

struct usp_error *usp_writer_close(struct usp_writer *writer)
{
    AUTO(usp_writer) *owned = writer;
    if (!owned)
        return NULL;
    TRY(named_output_flush(&owned->output));
    return destination_end(&owned->destination);
}

struct usp_error *usp_import(const char *path, const struct usp_import_options *options)
{
    REQUIRE(path);
    struct usp_import_options own;
    TRY(READ_SIZED(own, options));
    struct observer observer = observer_for(own.notice, own.context);
    struct import_options chosen = {
        .symbols = {.kallsyms = own.kallsyms, .vmlinux = own.vmlinux},
        .symfs = own.symfs,
        .use_debuginfod = own.use_debuginfod,
        .level = SPOOL_DEFAULT_LEVEL,
        .observer = &observer,
    };
    TRY(read_symbol_policy(own.symbols, &chosen.symbols.policy));
    CLEANUP(destination_free) struct destination destination = {0};
    TRY(destination_open(&destination, own.output, (struct callback){own.write, own.context},
                         &observer));
    AUTO(usp_error) *error =
        import_run(&(struct import_input){path, -1}, &chosen, &destination.sink, NULL);
    if (!error || usp_error_code(error) == USP_ERROR_DAMAGED)
        TRY(destination_end(&destination));
    return TAKE(error);
}
