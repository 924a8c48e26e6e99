/*
 * A sample can be resolved only once every change before it is known, and records are not in time
 * order. A file is read twice, changes first. A stream is held back by perf's rounds.
 */
#include "import/perf_import.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/quantity.h"
#include "base/text.h"
#include "binary/build_id.h"
#include "import/perf_importer.h"

/* A stream waits for the workers once it holds this much, and ends a round by itself at that. */
#define HELD_SIZE_TO_WAIT (16u << 20)
#define HELD_SIZE_TO_END_ROUND (128u << 20)
#define SILENT_ROUND_INTERVAL (150 * NS_PER_MS)
/* How long a stream remembers ended processes, and waits for deferred call chains. */
#define MEMORY_SPAN (5 * NS_PER_SECOND)
/* Forgetting visits every living process, so it gets only one part in this many of the time. */
#define FORGETTING_SHARE 10
#define PROGRESS_STEP (1u << 20)
#define MAX_LISTED_BINARIES 10

static void perf_importer_free(struct perf_importer *importer)
{
    sample_pool_free(importer->pool);
    machine_free(&importer->machine);
    deferred_chains_free(&importer->deferred);
    perf_catalog_free(&importer->catalog);
    perf_header_free(&importer->header);
    buffer_free(&importer->scratch);
}

static size_t held_size(const struct perf_importer *importer)
{
    return sample_pool_held_size(importer->pool) + importer->machine.pending_size;
}

static void forget_the_past(struct perf_importer *importer)
{
    uint64_t needed = MIN(importer->rounds.safe, sample_pool_oldest_held(importer->pool));
    needed = MIN(needed, deferred_oldest_waiting(&importer->deferred));
    if (needed < importer->forgotten_until + 2 * MEMORY_SPAN)
        return;
    uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    if (start < importer->next_forgetting)
        return;
    importer->forgotten_until = needed - MEMORY_SPAN;
    timeline_forget(importer->machine.timeline, importer->forgotten_until);
    importer->next_forgetting =
        start + FORGETTING_SHARE * (clock_read(CLOCK_THREAD_CPUTIME_ID) - start);
}

/* Changes wait for idle workers. Reading goes on meanwhile, or a live perf would lose samples. */
static struct usp_error *release(struct perf_importer *importer, bool may_wait)
{
    uint64_t safe = importer->rounds.safe;
    if (!safe)
        return NULL;
    TRY(machine_start(&importer->machine));
    TRY(perf_catalog_update(&importer->catalog));
    if (machine_has_changes(&importer->machine, safe)) {
        if (!may_wait && !sample_pool_is_idle(importer->pool))
            return NULL;
        sample_pool_wait(importer->pool);
        TRY(machine_advance(&importer->machine, safe));
        if (importer->is_stream && safe != UINT64_MAX)
            forget_the_past(importer);
    }
    return sample_pool_release(importer->pool, safe, importer->is_stream);
}

/* perf empties each ring once a round, so no later record is older than the round before. */
static struct usp_error *end_round(struct perf_importer *importer)
{
    struct rounds *rounds = &importer->rounds;
    *rounds = (struct rounds){importer->newest_moment, rounds->newest_at_last, clock_now()};
    sample_pool_close_batch(importer->pool);
    return release(importer, held_size(importer) > HELD_SIZE_TO_WAIT);
}

static struct usp_error *on_tick(void *context, bool is_silent)
{
    struct perf_importer *importer = context;
    uint64_t now = clock_now();
    if (importer->is_stream && now >= importer->next_ageing) {
        importer->next_ageing = now + MEMORY_SPAN;
        TRY(deferred_age(&importer->deferred));
    }
    if (importer->is_stream && is_silent && now - importer->rounds.ended_at > SILENT_ROUND_INTERVAL)
        TRY(end_round(importer));
    else if (importer->is_stream)
        TRY(release(importer, false));
    if (now < importer->next_flush)
        return NULL;
    importer->next_flush = now + FLUSH_INTERVAL;
    return spool_source_flush(importer->job->source);
}

static struct usp_error *on_sample(void *context, const struct raw_sample *sample)
{
    struct perf_importer *importer = context;
    TRY(sample_pool_hold(importer->pool, sample));
    return !importer->is_stream && held_size(importer) ? release(importer, true) : NULL;
}

static struct usp_error *on_stream_record(void *context, const struct perf_record *record)
{
    struct perf_importer *importer = context;
    TRY(perf_importer_route(importer, record));
    if (record->type == RECORD_FINISHED_ROUND || held_size(importer) > HELD_SIZE_TO_END_ROUND)
        return end_round(importer);
    return NULL;
}

static struct usp_error *on_file_record(void *context, const struct perf_record *record)
{
    struct perf_importer *importer = context;
    uint64_t done = importer->bytes_done + record->offset;
    if (UNLIKELY(done >= importer->next_progress)) {
        importer->next_progress = done + PROGRESS_STEP;
        if (job_is_stopped(importer->job))
            return error_new(USP_ERROR_DAMAGED, "stopped");
        observer_progress(importer->job->options->observer, "importing", done,
                          importer->bytes_total);
        TRY(on_tick(importer, false));
    }
    return perf_importer_route(importer, record);
}

static struct usp_error *on_feature(void *context, uint32_t feature, struct bytes body)
{
    struct perf_importer *importer = context;
    return perf_catalog_add_feature(&importer->catalog, feature, body);
}

static void on_trailing_text(void *context, uint64_t offset)
{
    const struct perf_importer *importer = context;
    observer_notice(importer->job->options->observer,
                    "%s: ignoring text after the last record, at offset %" PRIu64
                    "; keep perf's messages apart from its data by leaving out 2>&1",
                    importer->job->name, offset);
}

/* A range of a file that holds nothing but records. */
struct part {
    int fd;
    uint64_t start, end;
};

static struct usp_error *read_part(struct perf_importer *importer, struct part part,
                                   enum record_choice choice)
{
    struct perf_visitor visitor = {on_file_record, on_feature, on_trailing_text, importer};
    CLEANUP(byte_stream_free)
    struct byte_stream stream =
        byte_stream_of_file(part.fd, part.start, part.end, importer->job->name);
    struct faults *faults = &importer->job->faults;
    struct usp_error *error =
        perf_read_records(&stream, &importer->header, choice, &visitor, faults);
    TRY(faults_absorb(faults, error, stream.offset));
    importer->bytes_done += part.end;
    return TAKE(stream.error);
}

/* `part->fd` is negative if there is no file of that number. */
static struct usp_error *open_part(const struct perf_importer *importer, int folder,
                                   unsigned number, struct part *part)
{
    char name[24];
    struct stat status;
    snprintf(name, sizeof(name), "data.%u", number);
    AUTO_CLOSE int fd = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *part = (struct part){.fd = -1};
    if (fd < 0 && (folder < 0 || errno == ENOENT))
        return NULL;
    if (fd < 0 || fstat(fd, &status))
        return error_system(errno, "cannot open %s/%s", importer->job->name, name);
    *part = (struct part){take_fd(&fd), 0, status.st_size};
    return NULL;
}

static struct usp_error *read_pass(struct perf_importer *importer, struct part main, int folder,
                                   enum record_choice choice)
{
    TRY(read_part(importer, main, choice));
    for (unsigned number = 0; !job_is_stopped(importer->job); number++) {
        struct part part;
        TRY(open_part(importer, folder, number, &part));
        AUTO_CLOSE int fd = part.fd;
        if (fd < 0)
            break;
        TRY(read_part(importer, part, choice));
    }
    return NULL;
}

static struct usp_error *read_twice(struct perf_importer *importer, struct part main, int folder)
{
    /* Until the first pass has ended, only the size of a lone file is known. */
    importer->bytes_total = folder < 0 ? 2 * main.end : 0;
    TRY(read_pass(importer, main, folder, RECORDS_OTHERS));
    importer->bytes_total = 2 * importer->bytes_done;
    importer->rounds.safe = UINT64_MAX;
    TRY(release(importer, true));
    return read_pass(importer, main, folder, RECORDS_SAMPLES);
}

static struct usp_error *read_file_mode(struct perf_importer *importer, struct opened_input *input)
{
    struct import_job *job = importer->job;
    TRY(opened_input_make_seekable(input));
    struct perf_file file = {input->fd, job->name, input->start, input->size};
    struct perf_visitor visitor = {.feature = on_feature, .context = importer};
    TRY(perf_file_read_header(&file, &importer->header, &visitor, &job->faults));
    if (file.is_in_folder && input->folder < 0)
        faults_add(&job->faults, "the samples are in the other files of its folder, so name the "
                                 "folder instead");
    return read_twice(importer, (struct part){input->fd, file.data_start, file.data_end},
                      input->folder);
}

static struct usp_error *read_pipe_mode(struct perf_importer *importer, struct opened_input *input)
{
    if (input->is_seekable)
        return read_twice(importer,
                          (struct part){input->fd, input->start + PERF_PIPE_HEADER_SIZE,
                                        input->start + input->size},
                          -1);
    struct perf_visitor visitor = {on_stream_record, on_feature, on_trailing_text, importer};
    importer->is_stream = true;
    importer->rounds.ended_at = clock_now();
    importer->job->tick = on_tick;
    importer->job->tick_context = importer;
    byte_stream_advance(input->stream, PERF_PIPE_HEADER_SIZE);
    TRY(perf_read_records(input->stream, &importer->header, RECORDS_ALL, &visitor,
                          &importer->job->faults));
    /* An error from a tick is no fault of the input, and leaves nothing to finish. */
    bool is_fatal =
        input->stream->error && usp_error_code(input->stream->error) != USP_ERROR_DAMAGED;
    return is_fatal ? TAKE(input->stream->error) : NULL;
}

static void list_missing_binaries(const struct perf_importer *importer)
{
    const struct observer *observer = importer->job->options->observer;
    struct binary_set *binaries = importer->machine.binaries;
    uint64_t count = 0;
    const struct binary_info *info;
    for (uint32_t id = 1; (info = binary_set_info(binaries, id)); id++) {
        if ((info->kind != BINARY_FILE && info->kind != BINARY_VDSO) ||
            !sample_pool_has_used(importer->pool, id))
            continue;
        AUTO(elf_file) *file = NULL;
        AUTO(usp_error) *absence = binary_set_open(binaries, id, &file);
        if (!absence || count++ >= MAX_LISTED_BINARIES)
            continue;
        const char *reason = usp_error_message(absence);
        bool repeats_path = starts_with(reason, info->path);
        observer_notice(observer, "missing %s%s%s: %s%s", info->path,
                        info->build_id.size ? " with build ID " : "",
                        build_id_format(&info->build_id).text, repeats_path ? "it" : "",
                        repeats_path ? reason + strlen(info->path) : reason);
    }
    if (count)
        observer_notice(observer,
                        "%s %s missing%s, so %s frames have no names; give --symfs a copy of the "
                        "recorded machine's files, or unpack its `perf archive` into ~/.debug",
                        format_count(count).text, count == 1 ? "binary is" : "binaries are",
                        count > MAX_LISTED_BINARIES ? " (`unspool info` lists all)" : "",
                        count == 1 ? "its" : "their");
}

static struct usp_error *finish(struct perf_importer *importer)
{
    struct import_job *job = importer->job;
    if (!importer->header.events.count)
        faults_add(&job->faults, "it ends before it describes any event");
    TRY(deferred_age(&importer->deferred));
    TRY(deferred_age(&importer->deferred));
    sample_pool_close_batch(importer->pool);
    importer->rounds.safe = UINT64_MAX;
    TRY(release(importer, true));
    TRY(sample_pool_finish(importer->pool, &job->summary));
    TRY(perf_importer_settle_losses(importer));
    TRY(spool_source_flush(job->source));
    observer_progress(job->options->observer, NULL, 0, 0);
    enum naming_depth depth = job_is_stopped(job) ? NAMING_FUNCTIONS : NAMING_EVERYTHING;
    TRY(symbolizer_wait(importer->machine.symbolizer, depth, NO_DEADLINE));
    list_missing_binaries(importer);
    return spool_source_flush(job->source);
}

struct usp_error *import_perf(struct import_job *job, struct opened_input *input)
{
    char kallsyms[PATH_MAX];
    CLEANUP(perf_importer_free)
    struct perf_importer importer = {
        .job = job,
        .catalog = {job, &importer.header},
        .machine = {job, &importer.header, input->modified},
        .deferred = {on_sample, &importer},
    };
    job->summary.format = "perf.data";
    TRY_ALLOC(importer.pool = sample_pool_new(&importer.machine));
    /* `perf record --kcore` saves the kernel's symbols. */
    snprintf(kallsyms, sizeof(kallsyms), "%s/kcore_dir/kallsyms", job->name);
    if (input->folder >= 0 && !access(kallsyms, R_OK))
        importer.machine.kallsyms = kallsyms;

    struct bytes start = byte_stream_peek(input->stream, PERF_PIPE_HEADER_SIZE);
    enum perf_mode mode = perf_mode_of(start, &importer.header.big_endian);
    if (importer.header.big_endian)
        TRY(spool_set_property(job->source, PROPERTY_PERF_BIG_ENDIAN, "true"));
    TRY(mode == PERF_MODE_PIPE ? read_pipe_mode(&importer, input)
                               : read_file_mode(&importer, input));
    return finish(&importer);
}
