/* A CTF 1.8 trace: one stream of packets in time order, and the metadata that describes it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "analysis/scan.h"
#include "base/io.h"
#include "export/ctf_events.h"
#include "export/export.h"
#include "stream/place.h"

#define METADATA_NAME "metadata"
#define STREAM_NAME "events"
#define PACKET_SIZE (256 << 10)

struct trace {
    const char *folder;
    int stream;
    struct ctf_classes classes;
    struct buffer events; /* of the next packet */
    uint64_t begin, end, lost;
};

static void trace_free(struct trace *trace)
{
    auto_close(&trace->stream);
    ctf_classes_free(&trace->classes);
    buffer_free(&trace->events);
}

static struct usp_error *write_packet(struct trace *trace)
{
    TRY(buffer_check(&trace->events));
    struct ctf_packet_header header = {
        .magic = CTF_MAGIC,
        .begin = trace->begin,
        .end = trace->end,
        .content_bits = 8 * (sizeof(header) + trace->events.size),
        .packet_bits = 8 * (sizeof(header) + trace->events.size),
        .discarded = trace->lost,
    };
    TRY(write_all(trace->stream, &header, sizeof(header), trace->folder));
    TRY(write_all(trace->stream, trace->events.data, trace->events.size, trace->folder));
    trace->events.size = 0;
    trace->begin = trace->end;
    return NULL;
}

/* Readers report the losses between two packets, so the first is empty and has none. */
static struct usp_error *advance(struct trace *trace, uint64_t time)
{
    bool is_first = trace->begin == UINT64_MAX;
    trace->end = MIN(MAX(trace->end, time), INT64_MAX);
    if (is_first)
        trace->begin = trace->end;
    return is_first || trace->events.size >= PACKET_SIZE ? write_packet(trace) : NULL;
}

static struct usp_error *add_sample(void *context, const struct recorded_sample *sample)
{
    struct trace *trace = context;
    TRY(advance(trace, sample->time));
    return ctf_put_sample(&trace->classes, &trace->events, trace->end, sample);
}

static struct usp_error *add_note(void *context, const struct recorded_note *recorded)
{
    struct trace *trace = context;
    const struct note *note = &recorded->note;
    TRY(advance(trace, note->time));
    if (note->kind == NOTE_MARK)
        ctf_put_mark(&trace->events, trace->end, note->text);
    else if (note->kind == NOTE_LOSS && note->cause != LOSS_TRACKING)
        trace->lost += note->count;
    return NULL;
}

/* Readers take every file for a stream, unless it is hidden. */
static struct usp_error *check_contents(int folder, const char *path)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        struct usp_error *error = error_system(errno, "cannot read %s", path);
        auto_close(&fd);
        return error;
    }
    bool has_others = false;
    for (const struct dirent *entry; (entry = readdir(listing));)
        has_others |= entry->d_name[0] != '.' && strcmp(entry->d_name, METADATA_NAME) != 0 &&
                      strcmp(entry->d_name, STREAM_NAME) != 0;
    closedir(listing);
    if (has_others)
        return error_new(USP_ERROR_USAGE, "%s holds other files; give -o a new or empty folder",
                         path);
    return NULL;
}

static struct usp_error *make_folder(const char *path)
{
    AUTO_FREE char *trimmed = strdup(path);
    TRY_ALLOC(trimmed);
    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/';)
        trimmed[--length] = '\0';
    struct stat status;
    if (!stat(trimmed, &status))
        return S_ISDIR(status.st_mode)
                   ? NULL
                   : error_new(USP_ERROR_USAGE, "%s is a file; give -o a folder", trimmed);
    CLEANUP(place_close) struct place place = NO_PLACE;
    TRY(place_open(trimmed, &place));
    if (mkdirat(place.folder, place.name, S_IRWXU))
        return error_system(errno, "cannot make the folder %s", trimmed);
    AUTO_CLOSE int fd =
        openat(place.folder, place.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    give_to_invoking_user(fd);
    return NULL;
}

static struct usp_error *open_folder(const char *path, struct place *place)
{
    TRY(make_folder(path));
    CLEANUP(buffer_free) struct buffer inside = {0};
    buffer_printf(&inside, "%s/" METADATA_NAME, path);
    TRY(buffer_check(&inside));
    TRY(place_open(buffer_text(&inside), place));
    TRY(check_contents(place->folder, path));
    TRY(place_rename(place, METADATA_NAME, "." METADATA_NAME ".old"));
    return place_rename(place, STREAM_NAME, "." STREAM_NAME ".old");
}

struct usp_error *export_ctf(const struct export_job *job)
{
    CLEANUP(place_close) struct place place = NO_PLACE;
    CLEANUP(trace_free) struct trace trace = {job->folder, -1, .begin = UINT64_MAX};
    TRY(open_folder(job->folder, &place));
    TRY(place_create(&place, STREAM_NAME, &trace.stream));
    TRY(scan_in_time_order(job->selection,
                           &(struct timeline_visitor){add_sample, add_note, .context = &trace}));
    TRY(advance(&trace, 0));
    TRY(write_packet(&trace));

    /* Last, so that a trace that broke off is not taken for a whole one. */
    CLEANUP(buffer_free) struct buffer metadata = {0};
    AUTO_CLOSE int fd = -1;
    ctf_put_metadata(&trace.classes, &metadata, selection_recording(job->selection));
    TRY(buffer_check(&metadata));
    TRY(place_create(&place, METADATA_NAME, &fd));
    return write_all(fd, metadata.data, metadata.size, place.path);
}
