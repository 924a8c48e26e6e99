#include "import/script_text.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "model/properties.h"
#include "spool/layout.h"

#define MAX_NAMES_SIZE (64u << 20)

void script_reader_free(struct script_reader *reader)
{
    vector_free(&reader->lines);
    vector_free(&reader->positions);
    vector_free(&reader->frames);
    buffer_free(&reader->names);
}

static size_t keep_name(struct script_reader *reader, struct span name)
{
    size_t offset = reader->names.size;
    if (!name.length)
        return 0;
    buffer_put(&reader->names, name.start, name.length);
    buffer_put_u8(&reader->names, 0);
    return offset;
}

static char *name_at(const struct script_reader *reader, size_t offset)
{
    return offset ? (char *)reader->names.data + offset : NULL;
}

/* Where `name` has a JVM's "outer->inner", the last arrow; C++ has arrows too, as operators. */
static char *last_inline_arrow(char *name, const char *end)
{
    for (char *at = (char *)end; (at = memrchr(name, '-', at - name)) && at > name;)
        if (at[1] == '>' && (isalpha((uint8_t)at[2]) || at[2] == '_'))
            return at;
    return NULL;
}

static struct usp_error *add_positions(struct script_reader *reader, const struct frame_line *line)
{
    const char *module = name_at(reader, line->module);
    char *name = name_at(reader, line->symbol), *end = strchr(name, 0);
    struct source_position position = {.file = name_at(reader, line->file), .line = line->line};
    bool may_be_generated =
        module ? strstr(module, "perf-") || strstr(module, "jitted-") : strstr(name, ";::") != NULL;
    while (may_be_generated && (end = last_inline_arrow(name, end))) {
        *end = '\0';
        position.function = end + strlen("->");
        TRY_ALLOC(vector_push(&reader->positions, position));
        position = (struct source_position){0};
    }
    position.function = name;
    TRY_ALLOC(vector_push(&reader->positions, position));
    return NULL;
}

/* A chain that is too long for one frame becomes several. */
static struct usp_error *take_positions(struct script_reader *reader, const char *module)
{
    for (size_t done = 0; done < reader->positions.count; done += MAX_CHAIN_LENGTH) {
        if (reader->frames.count == MAX_STACK_DEPTH) {
            reader->sample.status = STACK_MAX_DEPTH;
            break;
        }
        struct frame frame;
        TRY(named_output_frame(reader->output, module, reader->positions.items + done,
                               MIN(reader->positions.count - done, MAX_CHAIN_LENGTH), &frame));
        TRY_ALLOC(vector_push(&reader->frames, frame));
    }
    reader->positions.count = 0;
    return NULL;
}

/* Inlined functions make one frame with the lines that follow them at the same address. */
static struct usp_error *make_frames(struct script_reader *reader)
{
    reader->frames.count = reader->positions.count = 0;
    vector_each(line, &reader->lines) {
        if (parse_truncation_mark(name_at(reader, line->symbol), &reader->sample.status))
            continue;
        TRY(add_positions(reader, line));
        if (line->is_inlined && line != vector_last(&reader->lines) &&
            line[1].address == line->address)
            continue;
        TRY(take_positions(reader, name_at(reader, line->module)));
    }
    return NULL;
}

static struct usp_error *end_sample(struct script_reader *reader)
{
    struct sample *sample = &reader->sample;
    if (!reader->is_open)
        return NULL;
    reader->is_open = reader->is_after_frame = false;
    TRY(buffer_check(&reader->names));
    if (reader->has_frame_in_head || !reader->lines.count)
        sample->status = STACK_NOT_RECORDED;
    else if (!sample->thread.tid)
        sample->status = STACK_KERNEL_ONLY;
    TRY(make_frames(reader));
    sample->thread.comm = sample->thread.process_name = name_at(reader, reader->comm) ?: "";
    sample->frames = reader->frames.items;
    sample->depth = reader->frames.count;
    return named_output_write(reader->output, sample, 1);
}

static struct usp_error *add_frame(struct script_reader *reader, const struct script_frame *frame)
{
    if (reader->lines.count == MAX_STACK_DEPTH || reader->names.size > MAX_NAMES_SIZE) {
        reader->sample.status = STACK_MAX_DEPTH;
        return NULL;
    }
    char address[24];
    struct span symbol = frame->symbol;
    if (!symbol.length)
        symbol = (struct span){address, sprintf(address, "0x%" PRIx64, frame->address)};
    struct frame_line line = {frame->address, keep_name(reader, symbol)};
    line.module = keep_name(reader, frame->module);
    line.is_inlined = frame->is_inlined;
    TRY_ALLOC(vector_push(&reader->lines, line));
    reader->is_after_frame = true;
    return NULL;
}

static enum event_kind kind_of(const char *name, const struct script_head *head)
{
    if (starts_with(name, "cpu-clock") || starts_with(name, "task-clock"))
        return head->has_period ? EVENT_CLOCK : EVENT_COUNTER;
    /* After a colon come either modifiers or a tracepoint's own name. */
    const char *after = strchr(name, ':');
    return after && after[1 + strspn(after + 1, "ukhIGHpPSDWebR:")] ? EVENT_TRACEPOINT
                                                                    : EVENT_COUNTER;
}

static struct usp_error *begin_sample(struct script_reader *reader, const struct script_head *head)
{
    TRY(end_sample(reader));
    reader->names.size = reader->lines.count = 0;
    buffer_put_u8(&reader->names, 0);
    reader->comm = keep_name(reader, head->comm);
    size_t name = keep_name(reader, head->event);
    TRY(buffer_check(&reader->names));
    struct event_info event = {.name = name_at(reader, name) ?: "samples"};
    event.kind = kind_of(event.name, head);
    TRY(named_output_event(reader->output, &event));
    reader->sample = (struct sample){
        .event = event.id,
        .cpu = head->cpu,
        .time = head->time,
        .period = head->period,
        .thread = {head->pid, head->tid},
        .status = STACK_AS_GIVEN,
        .is_idle = !head->tid && event.kind != EVENT_TRACEPOINT,
    };
    reader->is_open = true;
    struct script_frame frame;
    reader->has_frame_in_head = head->frame && script_parse_frame(head->frame, &frame);
    return reader->has_frame_in_head ? add_frame(reader, &frame) : NULL;
}

/* What `--show-lost-events` and its like add. Only losses matter here. */
static struct usp_error *read_other_record(struct script_reader *reader, const char *record,
                                           const struct script_head *head)
{
    static const char lost[] = "PERF_RECORD_LOST lost ";
    struct import_job *job = reader->output->job;
    TRY(end_sample(reader));
    if (!starts_with(record, lost))
        return NULL;
    struct note note = {NOTE_LOSS, head->time, NOTE_ANY_EVENT, head->cpu, LOSS_RING_FULL};
    job->summary.lost += note.count = strtoull(record + strlen(lost), NULL, 10);
    return spool_add_note(job->source, &note);
}

static void add_source(struct script_reader *reader, const struct script_source *source)
{
    struct frame_line *line = vector_last(&reader->lines);
    line->file = keep_name(reader, source->file);
    line->line = source->line;
    line->is_inlined |= source->is_inlined;
    reader->is_after_frame = false;
}

struct usp_error *script_read_line(struct script_reader *reader, const char *line,
                                   bool *is_understood)
{
    struct script_head head = {0};
    struct script_frame frame;
    struct script_source source;
    *is_understood = true;
    if (!*line)
        return end_sample(reader);
    if (LIKELY(*line == '\t') && script_parse_frame(line, &frame)) {
        /* With no field but the chain, a sample has no line of its own. */
        if (!reader->is_open) {
            script_parse_head("", &head);
            TRY(begin_sample(reader, &head));
        }
        return add_frame(reader, &frame);
    }
    if (script_is_source_code(line))
        return NULL;
    /* Heads are indented too when there are no chains, and tabs may have become spaces. */
    bool is_head = script_parse_head(line, &head);
    const char *record = strstr(line, "PERF_RECORD_");
    if (record && (record <= head.rest || !head.has_time))
        return read_other_record(reader, record, &head);
    if (!head.has_time && reader->is_open && isblank((uint8_t)*line)) {
        if (reader->is_after_frame && script_parse_source(line, &source)) {
            add_source(reader, &source);
            return NULL;
        }
        if (reader->expects_chain && script_parse_frame(line, &frame))
            return add_frame(reader, &frame);
    }
    /* One sample's line has the same fields as the next, so this keeps stray messages out. */
    if (head.has_time || (!reader->has_times && (is_head || !reader->is_open))) {
        reader->has_times |= head.has_time;
        TRY(begin_sample(reader, &head));
        reader->expects_chain = !reader->has_frame_in_head &&
                                (head.has_time || !isblank((uint8_t)*line) || !head.comm.length);
        return NULL;
    }
    /* perf indents the details that some fields add. */
    *is_understood = reader->is_open && isblank((uint8_t)*line) && *line != '\t';
    return NULL;
}

struct usp_error *script_read_comment(struct import_job *job, const char *line)
{
    static const struct {
        const char *start, *key;
    } known[] = {
        {"# hostname : ", PROPERTY_HOST},   {"# os release : ", PROPERTY_KERNEL},
        {"# arch : ", PROPERTY_ARCH},       {"# nrcpus online : ", PROPERTY_CPUS},
        {"# cmdline : ", PROPERTY_COMMAND},
    };
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (starts_with(line, known[i].start) &&
            (job_keeps_private_text(job) || strcmp(known[i].key, PROPERTY_COMMAND) != 0))
            return spool_set_property(job->source, known[i].key, line + strlen(known[i].start));
    return NULL;
}
