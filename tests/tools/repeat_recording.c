/*
 * Plays a recording of one source over and over, each lap after the last, until it has written so
 * many samples. Usage: repeat_recording FILE SAMPLES >LONGER
 */
#include <fcntl.h>

#include "analysis/scan.h"
#include "spool/writer.h"
#include "stream/copy_file.h"

struct player {
    struct chunk_sink sink;
    struct copy_file output;
    struct spool_writer *writer;
    uint64_t left, delay;
};

static struct player player;

static void check(struct usp_error *error)
{
    if (error) {
        fprintf(stderr, "repeat_recording: %s\n", usp_error_message(error));
        exit(1);
    }
}

static struct usp_error *put_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
    (void)sink;
    return copy_file_put(&player.output, chunk);
}

static struct usp_error *put_definition(struct chunk_sink *sink, struct chunk *chunk)
{
    return chunk_is_definition(chunk->header.kind) ? put_chunk(sink, chunk) : NULL;
}

static struct usp_error *play_sample(void *context, const struct recorded_sample *recorded)
{
    (void)context;
    static struct frame frames[MAX_STACK_DEPTH];
    if (!player.left)
        return NULL;
    player.left--;
    for (uint32_t i = 0; i < recorded->depth; i++)
        frames[i] = recorded->stack[recorded->depth - 1 - i]->frame;
    struct sample sample = {
        .event = recorded->layout->id,
        .cpu = recorded->cpu,
        .time = recorded->time + player.delay,
        .period = recorded->period,
        .thread = recorded->thread->info,
        .status = recorded->status,
        .wait = recorded->wait,
        .depth = recorded->depth,
        .frames = frames,
        .extra = recorded->extra,
    };
    return spool_write_sample(player.writer, &sample);
}

static struct usp_error *copy_definitions(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct chunk_sink sink = {.put = put_definition};
    return read_chunks(fd, (struct bytes){0}, path, &sink, &(struct damage){0});
}

static struct usp_error *play(struct recording *recording)
{
    AUTO(selection) *selection = NULL;
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    TRY(selection_new(recording, &(struct filter){0}, NULL, &selection));
    TRY(spool_source_resume(&player.sink, 1, recording_source(recording, 0)->id, &source));
    for (size_t i = 0; i < recording_event_count(recording); i++)
        TRY(spool_define_event(source, &recording_event(recording, i)->info));
    TRY(spool_writer_new(source, (struct frame_listener){0}, &writer));
    player.writer = writer;

    struct time_range times = recording_time_range(recording);
    for (; player.left; player.delay += times.last - times.first + 1) {
        TRY(scan_samples(selection, play_sample, NULL));
        if (!selection_counts(selection).taken)
            return error_new(USP_ERROR_USAGE, "the recording has no samples");
    }
    return spool_writer_flush(writer);
}

int main(int argc, char **argv)
{
    _Atomic uint64_t written = 0;
    AUTO(recording) *recording = recording_new();
    if (argc != 3 || !recording)
        check(error_new(USP_ERROR_USAGE, "give a recording and a number of samples"));
    player = (struct player){
        .sink.put = put_chunk,
        .output = {STDOUT_FILENO, "standard output", &written},
        .left = strtoull(argv[2], NULL, 10),
    };
    check(recording_add_file(recording, argv[1]));
    if (recording_source_count(recording) != 1)
        check(error_new(USP_ERROR_USAGE, "the recording must have one source"));
    check(copy_file_begin(&player.output));
    check(copy_definitions(argv[1]));
    check(play(recording));
    check(copy_file_end(&player.output, true));
    return 0;
}
