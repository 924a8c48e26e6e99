#include "api/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "analysis/scan.h"
#include "api/arguments.h"
#include "base/io.h"
#include "import/import.h"
#include "spool/parser.h"

_Static_assert((int)USP_EVENT_OFF_CPU == EVENT_OFF_CPU, "the kinds of event are numbered alike");

struct usp_error *make_recording(const char *name, struct usp_recording **made)
{
    AUTO(usp_recording) *recording = calloc(1, sizeof(*recording));
    TRY_ALLOC(recording && (recording->name = strdup(name)) &&
              (recording->recording = recording_new()));
    *made = TAKE(recording);
    return NULL;
}

void usp_recording_free(struct usp_recording *recording)
{
    if (!recording)
        return;
    recording_free(recording->recording);
    usp_error_free(recording->import_damage);
    free(recording->name);
    free(recording);
}

static struct usp_error *read_any(struct usp_recording *recording, int fd)
{
    uint8_t start[SPOOL_SNIFF_SIZE];
    struct import_input input = {recording->name, fd, {start, 0}};
    struct stat status;
    bool is_folder = !fstat(fd, &status) && S_ISDIR(status.st_mode);
    if (!is_folder)
        TRY(read_full(fd, start, sizeof(start), &input.sniffed.size, input.name));
    if (!is_folder && (!input.sniffed.size || is_spool_file(start, input.sniffed.size)))
        return recording_add_fd(recording->recording, fd, input.sniffed, input.name);
    struct usp_error *error = import_run(&input, &(struct import_options){.level = 1},
                                         recording_sink(recording->recording), NULL);
    if (usp_error_code(error) == USP_ERROR_DAMAGED)
        recording->import_damage = TAKE(error);
    return error;
}

struct usp_error *usp_recording_open(const char *path, struct usp_recording **recording)
{
    REQUIRE(recording);
    *recording = NULL;
    REQUIRE(path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    AUTO(usp_recording) *opened = NULL;
    TRY(make_recording(path, &opened));
    TRY(read_any(opened, fd));
    *recording = TAKE(opened);
    return NULL;
}

struct usp_error *usp_recording_open_memory(const void *data, size_t size,
                                            struct usp_recording **recording)
{
    REQUIRE(recording);
    *recording = NULL;
    REQUIRE(data);
    AUTO(usp_recording) *opened = NULL;
    TRY(make_recording("the recording", &opened));
    /* All of it stands as the start of a file that has nothing more. */
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return error_system(errno, "cannot open /dev/null");
    TRY(recording_add_fd(opened->recording, nothing, (struct bytes){data, size}, opened->name));
    *recording = TAKE(opened);
    return NULL;
}

const char *usp_recording_property(const struct usp_recording *recording, const char *key)
{
    return recording && key ? recording_property(recording->recording, key) : NULL;
}

const char *usp_recording_event(const struct usp_recording *recording, size_t index,
                                enum usp_event_kind *kind)
{
    if (!recording || index >= recording_event_count(recording->recording))
        return NULL;
    const struct event_info *event = &recording_event(recording->recording, index)->info;
    if (kind)
        *kind = (enum usp_event_kind)event->kind;
    return event->name;
}

struct usp_error *check_whole(struct usp_recording *recording)
{
    if (recording->import_damage)
        return error_copy(recording->import_damage);
    struct damage damage = recording_damage(recording->recording);
    if (!damage_found(&damage))
        return NULL;
    CLEANUP(buffer_free) struct buffer text = {0};
    damage_describe(&damage, &text);
    return error_new(USP_ERROR_DAMAGED, "%s: %s; the rest was read", recording->name,
                     buffer_text(&text));
}

static bool add_term(filter_terms *terms, const char *term)
{
    return !term || vector_push(terms, term);
}

struct usp_error *read_filter(const struct usp_filter *given, struct filter *filter)
{
    struct usp_filter own;
    TRY(read_sized(&own, sizeof(own), given, "usp_filter"));
    *filter = (struct filter){.from = own.from,
                              .until = own.until,
                              .includes_idle = own.include_idle,
                              .hides_inlines = own.hide_inlined};
    TRY_ALLOC(add_term(&filter->events, own.event) && add_term(&filter->pids, own.pids) &&
              add_term(&filter->tids, own.tids) && add_term(&filter->cpus, own.cpus) &&
              add_term(&filter->comms, own.comms) && add_term(&filter->hosts, own.hosts) &&
              add_term(&filter->labels, own.label) && add_term(&filter->focus, own.focus) &&
              add_term(&filter->ignore, own.ignore));
    return NULL;
}

void free_filter(struct filter *filter)
{
    filter_terms *const all[] = {&filter->events, &filter->pids,  &filter->tids,
                                 &filter->cpus,   &filter->comms, &filter->hosts,
                                 &filter->labels, &filter->focus, &filter->ignore};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        vector_free(all[i]);
}

struct reading {
    usp_sample_function *visit;
    void *context;
    bool was_stopped;
    VECTOR(struct usp_frame) frames;
};

static struct usp_error *add_frames(struct reading *reading, const struct location *location)
{
    const struct binary_info *binary = &location->binary->info;
    uint32_t flags = binary->kind == BINARY_KERNEL ? USP_FRAME_KERNEL
                     : binary->kind == BINARY_JIT  ? USP_FRAME_GENERATED
                                                   : 0;
    for (uint32_t i = location->position_count; i--;) {
        const struct position *position = &location->positions[i];
        struct usp_frame frame = {position->function->name, binary->path,   position->file,
                                  location->address,        position->line, flags};
        frame.flags |= i ? USP_FRAME_INLINED : 0;
        frame.flags |= position->function->is_named ? 0 : USP_FRAME_UNNAMED;
        TRY_ALLOC(vector_push(&reading->frames, frame));
    }
    return NULL;
}

static struct usp_error *visit_sample(void *context, const struct recorded_sample *sample)
{
    struct reading *reading = context;
    reading->frames.count = 0;
    for (uint32_t i = sample->depth; i--;)
        TRY(add_frames(reading, sample->stack[i]));
    const struct thread_info *thread = &sample->thread->info;
    struct usp_sample shown = {
        .size = sizeof(shown),
        .event = sample->event->info.name,
        .time = sample->time,
        .period = sample->period,
        .count = sample->count,
        .pid = thread->pid,
        .tid = thread->tid,
        .cpu = sample->cpu,
        .event_kind = (enum usp_event_kind)sample->event->info.kind,
        .comm = thread->comm,
        .process = thread->process_name,
        .host = sample->thread->source->host,
        .labels = thread->labels,
        .truncation = stack_is_truncated(sample->status) ? stack_status_name(sample->status) : NULL,
        .frames = reading->frames.items,
        .frame_count = reading->frames.count,
    };
    reading->was_stopped = reading->visit(reading->context, &shown);
    return reading->was_stopped ? error_new(USP_ERROR_USAGE, "stopped") : NULL;
}

struct usp_error *usp_recording_read(struct usp_recording *recording,
                                     const struct usp_filter *filter, usp_sample_function *visit,
                                     void *context)
{
    REQUIRE(recording);
    REQUIRE(visit);
    CLEANUP(free_filter) struct filter own = {0};
    TRY(read_filter(filter, &own));
    AUTO(selection) *selection = NULL;
    TRY(selection_new(recording->recording, &own, NULL, &selection));
    struct reading reading = {visit, context};
    AUTO(usp_error) *error = scan_in_time_order(
        selection, &(struct timeline_visitor){.sample = visit_sample, .context = &reading});
    vector_free(&reading.frames);
    if (reading.was_stopped)
        return NULL;
    return error ? TAKE(error) : check_whole(recording);
}

struct usp_error *usp_recording_read_notes(struct usp_recording *recording,
                                           usp_note_function *visit, void *context)
{
    static const char *const kinds[] = {"loss", "throttle", "unthrottle", "mark", "change"};
    REQUIRE(recording);
    REQUIRE(visit);
    size_t count;
    const struct recorded_note *notes = recording_notes(recording->recording, &count);
    for (size_t i = 0; i < count; i++) {
        const struct note *note = &notes[i].note;
        if ((unsigned)note->kind >= ARRAY_SIZE(kinds))
            continue;
        bool is_loss = note->kind == NOTE_LOSS;
        struct usp_note shown = {sizeof(shown),
                                 note->time,
                                 kinds[note->kind],
                                 notes[i].event ? notes[i].event->info.name : NULL,
                                 is_loss ? loss_cause_name(note->cause) : note->text ?: "",
                                 is_loss ? note->count : 0};
        if (visit(context, &shown))
            return NULL;
    }
    return check_whole(recording);
}
