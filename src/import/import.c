#include "import/import.h"

#include "import/perf_import.h"
#include "import/text_import.h"
#include "model/properties.h"

static struct usp_error *describe_source(struct import_job *job)
{
    const struct symbolizer_options *symbols = &job->options->symbols;
    CLEANUP(buffer_free) struct buffer writer = {0}, patterns = {0};
    buffer_printf(&writer, "unspool %s", usp_version());
    for (size_t i = 0; i < symbols->keep_pattern_count; i++)
        buffer_printf(&patterns, "%s%s", i ? "\n" : "", symbols->keep_patterns[i]);
    TRY(spool_set_property(job->source, PROPERTY_WRITER, buffer_text(&writer)));
    TRY(spool_set_property(job->source, PROPERTY_UNWINDER, "imported"));
    TRY(spool_set_property(job->source, PROPERTY_SYMBOLS, symbol_policy_names[symbols->policy]));
    if (patterns.size)
        TRY(spool_set_property(job->source, PROPERTY_KEPT_SYMBOLS, buffer_text(&patterns)));
    TRY(buffer_check(&writer));
    return buffer_check(&patterns);
}

static struct usp_error *import_opened(struct import_job *job, struct opened_input *opened)
{
    struct bytes head = byte_stream_peek(opened->stream, SPOOL_SNIFF_SIZE);
    bool big_endian;
    if (head.size >= PERF_MAGIC_SIZE && !memcmp(head.data, "PERFFILE", PERF_MAGIC_SIZE))
        return error_new(USP_ERROR_FORMAT,
                         "%s is from a perf older than 3.4; import the output of `perf script`",
                         job->name);
    if (is_spool_file(head.data, head.size))
        return error_new(USP_ERROR_FORMAT, "%s is %s", job->name,
                         opened->decoders[0]
                             ? "a recording that was compressed again; decompress it first"
                             : "already a recording and needs no import");
    struct usp_error *error = perf_mode_of(head, &big_endian) == PERF_MODE_NONE
                                  ? import_text(job, opened->stream)
                                  : import_perf(job, opened);
    job->tick = NULL;
    /* When reading failed, that is the cause of whatever else went wrong. */
    struct usp_error *read_error = TAKE(opened->stream->error);
    if (read_error && (!error || usp_error_code(error) == USP_ERROR_FORMAT)) {
        usp_error_free(error);
        error = read_error;
    } else {
        usp_error_free(read_error);
    }
    if (!error && job_is_stopped(job))
        return error_new(USP_ERROR_DAMAGED, "stopped before the end of %s", job->name);
    return error ?: faults_error(&job->faults, job->name);
}

struct usp_error *import_run(const struct import_input *input, const struct import_options *options,
                             struct chunk_sink *sink, struct import_summary *summary)
{
    AUTO(spool_source) *source = NULL;
    TRY(spool_source_new(sink, options->level, &source));
    struct import_job job = {.name = input->name, .options = options, .source = source};
    TRY(describe_source(&job));
    CLEANUP(opened_input_close) struct opened_input opened;
    struct usp_error *error = opened_input_open(&opened, input, &job);
    if (!error)
        error = import_opened(&job, &opened);
    observer_progress(options->observer, NULL, 0, 0);
    if (summary)
        *summary = job.summary;
    return error;
}
