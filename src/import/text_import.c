#include "import/text_import.h"

#include <ctype.h>
#include <inttypes.h>

#include "import/folded_text.h"
#include "import/lines.h"
#include "import/script_text.h"

/* Messages of perf or of a shell may come before the data. */
#define MAX_LINES_BEFORE_DATA 32
#define LONG_LINE "line %" PRIu64 " is longer than %u MiB"

enum text_kind {
    TEXT_UNKNOWN,
    TEXT_SCRIPT,
    TEXT_FOLDED,
};

struct text_importer {
    struct line_reader lines;
    struct named_output output;
    struct script_reader script;
    struct folded_reader folded;
    enum text_kind kind;
    /* A line that only the next one can tell the kind of. */
    struct buffer undecided;
    unsigned skipped_count;
};

static void text_importer_free(struct text_importer *importer)
{
    buffer_free(&importer->lines.line);
    named_output_free(&importer->output);
    script_reader_free(&importer->script);
    vector_free(&importer->folded.frames);
    buffer_free(&importer->undecided);
}

static bool is_chain_line(const char *line)
{
    struct script_frame frame;
    return isblank((uint8_t)*line) && script_parse_frame(line, &frame) &&
           (*line == '\t' || frame.module.length);
}

/* What a line is by itself. `cc1 12` may be either, and so may be left unknown. */
static enum text_kind kind_of_line(const char *line)
{
    struct script_head head;
    bool is_head = script_parse_head(line, &head);
    bool has_separator = strchr(line, ';') && is_folded_line(line);
    if (is_head && head.has_time &&
        !memchr(head.comm.start, ';', has_separator ? head.comm.length : 0))
        return TEXT_SCRIPT;
    if (has_separator)
        return TEXT_FOLDED;
    bool has_fields = head.frame || (head.has_tid && head.event.length && !*head.rest);
    return has_fields || script_pads_comm(line, &head) || is_chain_line(line) ? TEXT_SCRIPT
                                                                              : TEXT_UNKNOWN;
}

static struct usp_error *read_line(struct text_importer *importer, char *line)
{
    struct import_job *job = importer->output.job;
    bool is_understood = !importer->lines.is_binary;
    if (is_understood && importer->kind == TEXT_SCRIPT)
        TRY(script_read_line(&importer->script, line, &is_understood));
    else if (is_understood && *line && (is_understood = is_folded_line(line)))
        TRY(folded_read_line(&importer->folded, line));
    if (!is_understood)
        faults_add(&job->faults, "line %" PRIu64 " is not part of %s", importer->lines.number,
                   job->summary.format);
    return NULL;
}

static struct usp_error *decide(struct text_importer *importer, enum text_kind kind)
{
    struct import_job *job = importer->output.job;
    importer->kind = kind;
    job->summary.format = kind == TEXT_SCRIPT ? "perf script text" : "folded stacks";
    if (importer->skipped_count)
        observer_notice(job->options->observer, "%s: ignoring %u line%s before the %s", job->name,
                        importer->skipped_count, importer->skipped_count == 1 ? "" : "s",
                        job->summary.format);
    TRY(named_output_open(&importer->output));
    char *undecided = (char *)buffer_text(&importer->undecided);
    TRY(buffer_check(&importer->undecided));
    return *undecided ? read_line(importer, undecided) : NULL;
}

static struct usp_error *unknown_kind(const struct text_importer *importer)
{
    const char *name = importer->output.job->name;
    if (!importer->undecided.size && !importer->skipped_count && !importer->lines.is_binary)
        return error_new(USP_ERROR_FORMAT, "%s %s; check the command that wrote it", name,
                         importer->lines.number ? "holds no samples" : "is empty");
    return error_new(USP_ERROR_FORMAT,
                     "%s is not a recording, a perf.data, perf script text or folded stacks", name);
}

/* A stack of one frame looks like any line that ends in a number, so it must be the first. */
static bool starts_folded(struct text_importer *importer)
{
    return !importer->skipped_count && is_folded_line(buffer_text(&importer->undecided));
}

static struct usp_error *recognise(struct text_importer *importer, const char *line)
{
    if (importer->lines.is_binary || importer->skipped_count == MAX_LINES_BEFORE_DATA)
        return unknown_kind(importer);
    if (is_chain_line(line))
        return decide(importer, TEXT_SCRIPT);
    enum text_kind kind = kind_of_line(line);
    if (kind != TEXT_SCRIPT && starts_folded(importer) && is_folded_line(line))
        return decide(importer, TEXT_FOLDED);
    importer->skipped_count += importer->undecided.size != 0;
    importer->undecided.size = 0;
    if (kind != TEXT_UNKNOWN)
        return decide(importer, kind);
    buffer_put_text(&importer->undecided, line);
    return NULL;
}

static struct usp_error *refuse_long_line(struct text_importer *importer)
{
    struct import_job *job = importer->output.job;
    if (importer->kind == TEXT_UNKNOWN)
        return error_new(USP_ERROR_LIMIT, "%s: " LONG_LINE "; shorten it or take it out", job->name,
                         importer->lines.number, MAX_LINE_LENGTH >> 20);
    faults_add(&job->faults, LONG_LINE, importer->lines.number, MAX_LINE_LENGTH >> 20);
    return NULL;
}

/* A thread's name may start with the mark of a comment. */
static bool is_comment(const char *line)
{
    struct script_head head;
    line += strspn(line, " ");
    return *line == '#' &&
           !(line[1] != ' ' && script_parse_head(line, &head) && head.has_time && head.has_tid);
}

struct usp_error *import_text(struct import_job *job, struct byte_stream *stream)
{
    CLEANUP(text_importer_free)
    struct text_importer importer = {
        .lines.stream = stream,
        .output.job = job,
        .script.output = &importer.output,
        .folded.output = &importer.output,
    };
    for (char *line; (line = line_reader_next(&importer.lines));) {
        if (importer.lines.is_too_long && !importer.lines.is_binary) {
            TRY(refuse_long_line(&importer));
            continue;
        }
        if (is_comment(line)) {
            TRY(script_read_comment(job, line));
            continue;
        }
        if (importer.kind == TEXT_UNKNOWN && (*line || importer.lines.is_binary))
            TRY(recognise(&importer, line));
        /* What a failed read leaves of a line could pass for a whole one. */
        if (importer.kind != TEXT_UNKNOWN && !(importer.lines.lacks_end && stream->error))
            TRY(read_line(&importer, line));
    }
    TRY(buffer_check(&importer.lines.line));
    if (importer.kind == TEXT_UNKNOWN && !starts_folded(&importer))
        return unknown_kind(&importer);
    if (importer.kind == TEXT_UNKNOWN)
        TRY(decide(&importer, TEXT_FOLDED));
    bool is_understood;
    TRY(script_read_line(&importer.script, "", &is_understood));
    return named_output_flush(&importer.output);
}
