/*
 * Writes to standard output the recording that standard input describes, a record a line with tabs
 * between the fields. tests/support/scripted_recording.py writes those lines.
 */
#include <string.h>

#include "base/io.h"
#include "spool/writer.h"

#define MAX_FRAMES 8192
#define MAX_POSITIONS 16

static struct copy_tally tally;
static char *rest_of_line;
/* Of the samples that follow. */
static int32_t cpu;
static char labels[256];

static void check(struct usp_error *error)
{
    if (error) {
        fprintf(stderr, "scripted_recording: %s\n", usp_error_message(error));
        exit(1);
    }
}

static const char *text(void)
{
    return strsep(&rest_of_line, "\t") ?: "";
}

static const char *optional_text(void)
{
    const char *field = text();
    return *field ? field : NULL;
}

static uint64_t number(void)
{
    return strtoull(text(), NULL, 10);
}

static struct usp_error *put_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
    (void)sink;
    copy_count(&tally, chunk);
    return write_all(STDOUT_FILENO, chunk->bytes, chunk->size, "the recording");
}

static struct usp_error *add_property(struct spool_source *source)
{
    const char *key = text();
    return spool_set_property(source, key, text());
}

static struct usp_error *add_event(struct spool_source *source)
{
    struct event_info event = {.id = number()};
    event.kind = number();
    event.name = text();
    event.frequency = number();
    event.is_aggregated = number();
    return spool_define_event(source, &event);
}

static struct usp_error *add_binary(struct spool_source *source)
{
    struct binary_info binary = {.id = number()};
    binary.kind = number();
    binary.path = text();
    return spool_define_binary(source, &binary);
}

/* A function of one byte, and the chain of positions at that byte. */
static struct usp_error *add_code(struct spool_source *source)
{
    struct symbol_sink sink = spool_symbol_sink(source);
    struct function_symbol function = {.binary = number(), .size = 1};
    function.start = number();
    function.name = text();
    struct source_position positions[MAX_POSITIONS];
    struct source_chain chain = {function.binary, function.start, 0, positions};
    for (; rest_of_line && chain.length < MAX_POSITIONS; chain.length++) {
        positions[chain.length].function = optional_text();
        positions[chain.length].file = optional_text();
        positions[chain.length].line = number();
    }
    TRY(sink.function(sink.context, &function));
    return chain.length ? sink.chain(sink.context, &chain) : NULL;
}

static struct usp_error *add_note(struct spool_source *source)
{
    struct note note = {.kind = number(), .event = NOTE_ANY_EVENT, .cpu = CPU_UNKNOWN};
    note.time = number();
    note.count = number();
    note.text = optional_text();
    return spool_add_note(source, &note);
}

static struct usp_error *set_context(struct spool_source *source)
{
    (void)source;
    cpu = (int32_t)number();
    snprintf(labels, sizeof(labels), "%s", text());
    return NULL;
}

static struct usp_error *add_sample(struct spool_writer *writer)
{
    static struct frame frames[MAX_FRAMES];
    struct sample sample = {.event = number(), .cpu = cpu, .frames = frames};
    sample.thread.labels = *labels ? labels : NULL;
    sample.time = number();
    sample.period = number();
    sample.thread.pid = (int32_t)number();
    sample.thread.tid = (int32_t)number();
    sample.thread.comm = text();
    sample.thread.process_name = text();
    sample.status = number();
    sample.wait = number();
    sample.is_idle = number();
    for (; rest_of_line && sample.depth < MAX_FRAMES; sample.depth++) {
        frames[sample.depth].binary = number();
        frames[sample.depth].offset = number();
    }
    return spool_write_sample(writer, &sample);
}

static struct usp_error *add_record(struct spool_source *source, struct spool_writer *writer)
{
    static const struct {
        const char *name;
        struct usp_error *(*add)(struct spool_source *source);
    } kinds[] = {
        {"property", add_property}, {"event", add_event}, {"binary", add_binary},
        {"code", add_code},         {"note", add_note},   {"context", set_context},
    };
    const char *kind = text();
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (!strcmp(kind, kinds[i].name))
            return kinds[i].add(source);
    }
    if (strcmp(kind, "sample") != 0)
        return error_new(USP_ERROR_USAGE, "no record is called '%s'", kind);
    return add_sample(writer);
}

int main(void)
{
    uint8_t header[SPOOL_FILE_HEADER_SIZE];
    copy_begin(&tally, header);
    check(write_all(STDOUT_FILENO, header, sizeof(header), "the recording"));

    struct chunk_sink sink = {.put = put_chunk};
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    check(spool_source_new(&sink, 1, &source));
    check(spool_writer_new(source, (struct frame_listener){0}, &writer));
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        rest_of_line = line;
        check(add_record(source, writer));
    }
    check(spool_writer_flush(writer));
    check(spool_source_flush(source));

    AUTO(chunk) *end = NULL;
    check(copy_end(&tally, &end));
    check(write_all(STDOUT_FILENO, end->bytes, end->size, "the recording"));
    return 0;
}
