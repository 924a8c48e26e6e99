/* Samples come back as they were written, and damage costs only what it touches. */
#include <sys/mman.h>

#include "analysis/scan.h"
#include "analysis/survey.h"
#include "base/io.h"
#include "base/map.h"
#include "spool/layout.h"
#include "support/every_kind.h"
#include "support/unit.h"

/* More than a file that is read whole. */
#define PADDING_SIZE (260 << 10)

static uint64_t mix(uint64_t digest, uint64_t value)
{
    return hash_u64(digest + 1) ^ value;
}

static uint64_t mix_bytes(uint64_t digest, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = mix(digest, ((const uint8_t *)data)[i]);
    return mix(digest, size);
}

static uint64_t digest_of(const struct sample *sample)
{
    const struct thread_info *thread = &sample->thread;
    const uint64_t numbers[] = {sample->event,  sample->cpu,  sample->time, sample->period,
                                sample->status, sample->wait, thread->pid,  thread->tid};
    uint64_t digest = 0;
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        digest = mix(digest, numbers[i]);
    const char *texts[] = {thread->comm, thread->process_name, thread->labels ?: ""};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        digest = mix_bytes(digest, texts[i], strlen(texts[i]));
    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct frame *frame = &sample->frames[i];
        digest = mix(mix(mix(digest, frame->offset), frame->binary), frame->is_return);
    }
    return mix_bytes(digest, sample->extra.data, sample->extra.size);
}

/* Checks what is read against how often each sample was written. */
struct audit {
    struct map expected;
    bool learns;
    uint64_t count, last_time;
    const struct location *stack[MAX_STACK_DEPTH];
    uint32_t depth;
};

static struct usp_error *audit_sample(void *context, const struct recorded_sample *read)
{
    static struct frame frames[MAX_STACK_DEPTH];
    struct audit *audit = context;
    assert_true(read->shared_depth <= MIN(read->depth, audit->depth));
    for (uint32_t i = 0; i < read->depth; i++) {
        assert_true(i >= read->shared_depth || audit->stack[i] == read->stack[i]);
        audit->stack[i] = read->stack[i];
        frames[read->depth - 1 - i] = read->stack[i]->frame;
    }
    audit->depth = read->depth;
    audit->count++;
    uint64_t digest = digest_of(
        &(struct sample){read->layout->id, read->cpu, read->time, read->period, read->thread->info,
                         read->status, read->wait, false, read->depth, frames, read->extra});
    if (audit->learns)
        require(map_put(&audit->expected, digest, 1));
    assert_non_null(map_find(&audit->expected, digest));
    return NULL;
}

static struct usp_error *audit_in_order(void *context, const struct recorded_sample *read)
{
    struct audit *audit = context;
    assert_true(read->time >= audit->last_time);
    audit->last_time = read->time;
    return audit_sample(audit, read);
}

static struct selection *select_all(struct recording *recording)
{
    struct selection *selection = NULL;
    assert_ok(selection_new(recording, &(struct filter){.includes_idle = true}, NULL, &selection));
    return selection;
}

static void write_wandering(struct recording *recording, struct wanderer wanderer, unsigned count,
                            struct audit *audit, struct selection *live)
{
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    assert_ok(spool_source_new(recording_sink(recording), (int)(wanderer.seed % 2), &source));
    assert_ok(spool_writer_new(source, (struct frame_listener){0}, &writer));
    assert_ok(wanderer_define(source));
    for (unsigned i = 1; i <= count; i++) {
        const struct sample *sample = wanderer_next(&wanderer);
        require(map_put(&audit->expected, digest_of(sample), 1));
        assert_ok(spool_write_sample(writer, sample));
        if (i == count || i == 1 || i % 40000 == 700)
            assert_ok(spool_writer_flush(writer));
        if (i == count / 2)
            recording_sink(recording)->restarts_wanted++;
        audit->depth = 0;
        if (live && (i == count || i % 500 == 0))
            assert_ok(scan_and_consume(live, audit_sample, audit));
    }
}

static struct audit audit;

static void reset_audit(void)
{
    map_free(&audit.expected);
    audit.count = audit.last_time = audit.depth = audit.learns = 0;
}

TEST(random_samples_come_back_in_either_order)
{
    static const unsigned varieties[] = {1, 3, 8, 40, 3000, 100000};
    for (unsigned seed = 0; seed < ARRAY_SIZE(varieties); seed++) {
        unsigned count = seed == 4 ? 80000 : 4000;
        AUTO(recording) *recording = recording_new();
        require(recording);
        for (unsigned source = 0; source < 2; source++)
            write_wandering(recording, (struct wanderer){seed * 10 + source, varieties[seed]},
                            count / 2, &audit, NULL);
        AUTO(selection) *selection = select_all(recording);
        assert_ok(scan_samples(selection, audit_sample, &audit));
        assert_int_equal(audit.count, count);
        audit.depth = 0;
        assert_ok(scan_in_time_order(
            selection, &(struct timeline_visitor){audit_in_order, .context = &audit}));
        assert_int_equal(audit.count, 2 * count);
        struct damage damage = recording_damage(recording);
        assert_false(damage_found(&damage));
        reset_audit();
    }
}

TEST(a_live_reader_gets_each_sample_once)
{
    AUTO(recording) *recording = recording_new();
    require(recording);
    write_wandering(recording, (struct wanderer){1, 50}, 2, &audit, NULL);
    AUTO(selection) *selection = select_all(recording);
    write_wandering(recording, (struct wanderer){2, 50}, 5000, &audit, selection);
    assert_int_equal(audit.count, 5002);
    reset_audit();
}

TEST(the_deepest_stack_comes_back_and_a_deeper_one_is_refused)
{
    static struct frame frames[MAX_STACK_DEPTH + 1];
    AUTO(recording) *recording = recording_new();
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    require(recording);
    assert_ok(spool_source_new(recording_sink(recording), 1, &source));
    assert_ok(spool_writer_new(source, (struct frame_listener){0}, &writer));
    assert_ok(wanderer_define(source));
    struct sample sample = {.thread = {1, 1, "", ""}, .depth = MAX_STACK_DEPTH, .frames = frames};
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned i = 0; i < MAX_STACK_DEPTH; i++)
            frames[i] = (struct frame){(i + round) % 7, 1};
        sample.time = round ? UINT64_MAX : 0;
        require(map_put(&audit.expected, digest_of(&sample), 1));
        assert_ok(spool_write_sample(writer, &sample));
    }
    sample.depth++;
    assert_error(spool_write_sample(writer, &sample), USP_ERROR_LIMIT, "65535 frames");
    assert_ok(spool_writer_flush(writer));
    AUTO(selection) *selection = select_all(recording);
    assert_ok(scan_samples(selection, audit_sample, &audit));
    assert_int_equal(audit.count, 3);
    reset_audit();
}

struct failing_sink {
    struct chunk_sink sink;
    struct chunk_sink *next;
    unsigned puts_left;
};

static struct usp_error *put_or_fail(struct chunk_sink *sink, struct chunk *chunk)
{
    struct failing_sink *failing = CONTAINER_OF(sink, struct failing_sink, sink);
    if (!failing->puts_left--)
        return error_new(USP_ERROR_SYSTEM, "the disk is full");
    return failing->next->put(failing->next, chunk);
}

TEST(each_failed_write_is_reported_and_leaves_the_earlier_ones_readable)
{
    unsigned failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        AUTO(recording) *recording = recording_new();
        require(recording);
        struct failing_sink failing = {{put_or_fail}, recording_sink(recording), failures};
        struct usp_error *error = write_every_kind(&failing.sink, 1, 1);
        if ((has_failed = error))
            assert_error(error, USP_ERROR_SYSTEM, "the disk is full");
        CLEANUP(survey_free) struct survey survey = {0};
        assert_ok(survey_take(&survey, recording));
        struct damage damage = recording_damage(recording);
        assert_false(damage_found(&damage));
    }
    assert_int_equal(failures, 13);
}

/* A recording in a file that the test can damage. */
struct specimen {
    struct memory_copy copy;
    int fd;
    size_t swept_size; /* the bytes before the padding */
    uint64_t sample_count;
};

static void specimen_free(struct specimen *specimen)
{
    memory_copy_free(&specimen->copy);
    close(specimen->fd);
    reset_audit();
}

/* Leaves the samples that were read in `audit.count`. */
static struct damage read_specimen(const struct specimen *specimen)
{
    AUTO(recording) *recording = recording_new();
    require(recording && lseek(specimen->fd, 0, SEEK_SET) == 0);
    assert_ok(recording_add_fd(recording, specimen->fd, (struct bytes){0}, "specimen"));
    CLEANUP(survey_free) struct survey survey = {0};
    assert_ok(survey_take(&survey, recording));
    struct damage damage = recording_damage(recording);
    AUTO(selection) *selection = select_all(recording);
    audit.count = audit.depth = 0;
    assert_ok(scan_samples(selection, audit_sample, &audit));
    return damage;
}

static void make_specimen(struct specimen *specimen, bool is_padded)
{
    static const uint8_t zeros[PADDING_SIZE];
    struct memory_copy *copy = &specimen->copy;
    memory_copy_begin(copy);
    assert_ok(write_every_kind(&copy->sink, SPOOL_DEFAULT_LEVEL, 1));
    specimen->swept_size = copy->bytes.size;
    struct chunk_header header = {
        .kind = 200, .stored_size = PADDING_SIZE, .raw_size = PADDING_SIZE};
    AUTO(chunk) *padding = chunk_seal(&header, false, zeros);
    require(padding);
    if (is_padded)
        assert_ok(copy->sink.put(&copy->sink, padding));
    assert_ok(memory_copy_end(copy));
    if (!is_padded)
        specimen->swept_size = copy->bytes.size;
    specimen->fd = memfd_create("specimen", MFD_CLOEXEC);
    assert_ok(write_all(specimen->fd, copy->bytes.data, copy->bytes.size, "specimen"));
    audit.learns = true;
    struct damage damage = read_specimen(specimen);
    audit.learns = false;
    assert_false(damage_found(&damage));
    assert_int_equal(specimen->sample_count = audit.count, 17);
}

/* The samples that damage at this offset costs: those of its segment, from its chunk on. */
static uint64_t samples_at_stake(const struct specimen *specimen, size_t offset, bool is_cut)
{
    const struct buffer *bytes = &specimen->copy.bytes;
    struct stored_header stored;
    uint64_t count = 0, segment = UINT64_MAX;
    for (size_t at = SPOOL_FILE_HEADER_SIZE, end; at < bytes->size; at = end) {
        require(header_decode(bytes->data + at, &stored));
        end = at + CHUNK_HEADER_SIZE + stored.header.stored_size;
        if (at <= offset && offset < end)
            segment = stored.header.segment;
        if (chunk_has_samples(stored.header.kind) &&
            (is_cut ? offset < end : stored.header.segment == segment))
            count += stored.header.count;
    }
    return count;
}

static void put_byte(const struct specimen *specimen, size_t offset, uint8_t byte)
{
    assert_int_equal(pwrite(specimen->fd, &byte, 1, (off_t)offset), 1);
}

/* A large file is hopped through and read on demand, so it is swept too, at one bit a byte. */
static void sweep_flips(bool is_padded)
{
    CLEANUP(specimen_free) struct specimen specimen = {0};
    make_specimen(&specimen, is_padded);
    for (size_t offset = 0; offset < specimen.swept_size; offset++) {
        uint8_t byte = specimen.copy.bytes.data[offset];
        uint64_t readable = specimen.sample_count - samples_at_stake(&specimen, offset, false);
        for (unsigned bit = is_padded ? offset % 8 : 0; bit < 8; bit += is_padded ? 8 : 1) {
            put_byte(&specimen, offset, byte ^ 1 << bit);
            struct damage damage = read_specimen(&specimen);
            assert_true(damage.regions);
            assert_int_equal(audit.count, readable);
        }
        put_byte(&specimen, offset, byte);
    }
}

TEST(any_flipped_bit_is_found_and_costs_one_segment_at_most)
{
    sweep_flips(false);
    sweep_flips(true);
}

TEST(a_file_cut_at_any_byte_is_unfinished_and_keeps_its_whole_chunks)
{
    CLEANUP(specimen_free) struct specimen specimen = {0};
    make_specimen(&specimen, false);
    for (size_t size = specimen.swept_size; --size;) {
        assert_int_equal(ftruncate(specimen.fd, (off_t)size), 0);
        assert_int_equal(read_specimen(&specimen).unfinished_copies, 1);
        assert_int_equal(audit.count,
                         specimen.sample_count - samples_at_stake(&specimen, size, true));
    }
}

TEST(chunks_are_found_in_pieces_of_any_size)
{
    CLEANUP(specimen_free) struct specimen specimen = {0};
    make_specimen(&specimen, false);
    const struct buffer *bytes = &specimen.copy.bytes;
    for (size_t piece = 1; piece < 200; piece += 9) {
        AUTO(chunk_parser) *parser = chunk_parser_new();
        CLEANUP(memory_copy_free) struct memory_copy again = {0};
        memory_copy_begin(&again);
        for (size_t at = 0; at < bytes->size; at += piece) {
            assert_ok(chunk_parser_feed(parser, bytes->data + at, MIN(piece, bytes->size - at)));
            for (bool has_more = true; has_more;) {
                AUTO(chunk) *chunk = NULL;
                assert_ok(chunk_parser_next(parser, &chunk));
                if ((has_more = chunk))
                    assert_ok(again.sink.put(&again.sink, chunk));
            }
        }
        assert_ok(memory_copy_end(&again));
        assert_true(chunk_parser_is_closed(parser));
        assert_int_equal(again.bytes.size, bytes->size);
        assert_memory_equal(again.bytes.data, bytes->data, bytes->size);
    }
}

RUN_TESTS(cmocka_unit_test(random_samples_come_back_in_either_order),
          cmocka_unit_test(a_live_reader_gets_each_sample_once),
          cmocka_unit_test(the_deepest_stack_comes_back_and_a_deeper_one_is_refused),
          cmocka_unit_test(each_failed_write_is_reported_and_leaves_the_earlier_ones_readable),
          cmocka_unit_test(any_flipped_bit_is_found_and_costs_one_segment_at_most),
          cmocka_unit_test(a_file_cut_at_any_byte_is_unfinished_and_keeps_its_whole_chunks),
          cmocka_unit_test(chunks_are_found_in_pieces_of_any_size))
