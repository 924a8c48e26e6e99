/* Writing, reading, importing, exporting and recording, through the public header alone. */
#include "support/unit.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define SIZED(type, ...) (&(struct type){sizeof(struct type), __VA_ARGS__})
#define AUTO_BUFFER CLEANUP(usp_buffer_free) struct usp_buffer
DEFINE_AUTO(usp_recording, usp_recording_free)

static const struct usp_frame frames[] = {
    {"leaf", "/bin/app", "leaf.h", 0, 7, USP_FRAME_INLINED},
    {"work", "/bin/app", "app.c", 0, 21},
    {"main", "/lib/libmain.so"},
};

static void write_three_samples(struct usp_buffer *bytes)
{
    struct usp_writer *writer;
    assert_ok(
        usp_writer_open(SIZED(usp_writer_options, NULL, usp_buffer_write, NULL, bytes), &writer));
    assert_ok(usp_writer_set_property(writer, "host", "elsewhere"));
    for (int i = 0; i < 3; i++)
        assert_ok(usp_writer_add(writer,
                                 SIZED(usp_sample, "bytes", 30 - 10 * i, 100 + i, .pid = 5,
                                       .tid = 6 + i, .comm = "app", .labels = i ? NULL : "tenant=a",
                                       .truncation = i == 2 ? "max-depth" : NULL,
                                       .frames = frames + i, .frame_count = 3 - i)));
    assert_error(usp_writer_add(writer, SIZED(usp_sample, "bytes", .truncation = "?")),
                 USP_ERROR_USAGE, "no reason");
    assert_error(usp_writer_add(writer, NULL), USP_ERROR_USAGE, "needs an event");
    assert_ok(usp_writer_mark(writer, 15, "halfway"));
    assert_ok(usp_writer_close(writer));
}

static int describe(void *out, const struct usp_sample *sample)
{
    fprintf(out, "%s %s %d %d %d %s %s:", sample->event, sample->host, (int)sample->time,
            (int)sample->period, sample->tid, sample->labels ?: "-", sample->truncation ?: "-");
    for (const struct usp_frame *each = sample->frames; each < sample->frames + sample->frame_count;
         each++)
        fprintf(out, " %s@%s:%u/%u", each->function, each->file ?: each->binary, each->line,
                each->flags);
    return fputc('\n', out) == EOF;
}

static void assert_reads_as(struct usp_recording *recording, const struct usp_filter *filter,
                            const char *expected)
{
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    assert_ok(usp_recording_read(recording, filter, describe, out));
    fclose(out);
    assert_string_equal(text, expected);
}

static int count_and_stop(void *count, const struct usp_sample *sample)
{
    return (int)(*(uint64_t *)count += sample->count);
}

static int keep_text(void *out, const struct usp_note *note)
{
    return usp_buffer_write(out, note->text, strlen(note->text));
}

TEST(what_was_written_is_read_in_time_order_and_filtered)
{
    AUTO_BUFFER bytes = {0}, notes = {0};
    write_three_samples(&bytes);
    AUTO(usp_recording) *recording = NULL;
    assert_ok(usp_recording_open_memory(bytes.data, bytes.size, &recording));
    assert_reads_as(recording, NULL,
                    "bytes elsewhere 10 102 8 - max-depth: main@/lib/libmain.so:0/0\n"
                    "bytes elsewhere 20 101 7 - -: work@app.c:21/0 main@/lib/libmain.so:0/0\n"
                    "bytes elsewhere 30 100 6 tenant=a -: leaf@leaf.h:7/1 work@app.c:21/0 "
                    "main@/lib/libmain.so:0/0\n");
    assert_reads_as(recording, SIZED(usp_filter, .focus = "wor.", .until = 30),
                    "bytes elsewhere 20 101 7 - -: work@app.c:21/0 main@/lib/libmain.so:0/0\n");
    uint64_t count = 0;
    assert_ok(usp_recording_read(recording, NULL, count_and_stop, &count));
    assert_int_equal(count, 1);
    assert_error(usp_recording_read(recording, SIZED(usp_filter, "cycles"), describe, NULL),
                 USP_ERROR_NOT_FOUND, "cycles");
    assert_ok(usp_recording_read_notes(recording, keep_text, &notes));
    assert_string_equal(notes.data, "halfway");
    assert_string_equal(usp_recording_event(recording, 0, NULL), "bytes");
    assert_null(usp_recording_event(recording, 1, NULL));
}

static int refuse(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return ENOSPC;
}

TEST(exports_pass_on_failures_and_damage)
{
    AUTO_BUFFER bytes = {0}, text = {0};
    write_three_samples(&bytes);
    AUTO(usp_recording) *recording = NULL;
    assert_error(usp_recording_open_memory("no recording at all, this", 25, &recording),
                 USP_ERROR_FORMAT, "");
    assert_ok(usp_recording_open_memory(bytes.data, bytes.size - 1, &recording));
    assert_error(usp_export(recording,
                            SIZED(usp_export_options, "folded", NULL, usp_buffer_write, NULL, &text,
                                  SIZED(usp_filter, .label = "tenant=a"), USP_WEIGHT_PERIOD)),
                 USP_ERROR_DAMAGED, "the rest was read");
    assert_string_equal(text.data, "app;main;work;leaf 100\n");
    assert_error(usp_export(recording, SIZED(usp_export_options, "pprof", NULL, refuse)),
                 USP_ERROR_SYSTEM, "No space");
    assert_error(usp_export(recording, SIZED(usp_export_options, "gif", "x")), USP_ERROR_USAGE,
                 "no format 'gif'");
    assert_error(usp_export(recording, NULL), USP_ERROR_USAGE, "either");
}

static int refuse_the_second(void *calls, const void *data, size_t size)
{
    (void)data, (void)size;
    return ++*(int *)calls == 2 ? EIO : 0;
}

TEST(a_callback_that_failed_is_not_called_again)
{
    int calls = 0;
    struct usp_writer *writer;
    assert_ok(
        usp_writer_open(SIZED(usp_writer_options, NULL, refuse_the_second, NULL, &calls), &writer));
    assert_ok(usp_writer_add(writer, SIZED(usp_sample, "bytes")));
    assert_error(usp_writer_flush(writer), USP_ERROR_SYSTEM, "callback failed");
    assert_error(usp_writer_close(writer), USP_ERROR_SYSTEM, "callback failed");
    assert_int_equal(calls, 2);
}

TEST(a_write_that_raises_a_signal_is_only_an_error)
{
    AUTO_BUFFER bytes = {0};
    write_three_samples(&bytes);
    AUTO(usp_recording) *recording = NULL;
    assert_ok(usp_recording_open_memory(bytes.data, bytes.size, &recording));
    struct usp_writer *writer;
    struct rlimit former;
    signal(SIGXFSZ, SIG_DFL);
    require(!getrlimit(RLIMIT_FSIZE, &former) &&
            !setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, former.rlim_max}));
    struct usp_error *errors[] = {
        usp_export(recording, SIZED(usp_export_options, "folded", "limited")),
        usp_export(recording, SIZED(usp_export_options, "ctf", "limited.ctf")),
        usp_writer_open(SIZED(usp_writer_options, "limited"), &writer) ?: usp_writer_close(writer),
    };
    require(!setrlimit(RLIMIT_FSIZE, &former));
    for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
        assert_error(errors[i], USP_ERROR_SYSTEM, "too large");
}

static int check_for_comma(void *text, const void *data, size_t size)
{
    return *localeconv()->decimal_point == ',' ? usp_buffer_write(text, data, size) : EDOM;
}

TEST(the_programs_locale_is_for_its_callbacks_and_not_for_exports)
{
    AUTO_BUFFER bytes = {0}, plain = {0}, local = {0};
    write_three_samples(&bytes);
    AUTO(usp_recording) *recording = NULL;
    assert_ok(usp_recording_open_memory(bytes.data, bytes.size, &recording));
    assert_ok(usp_export(recording,
                         SIZED(usp_export_options, "svg", NULL, usp_buffer_write, NULL, &plain)));
    /* NOLINTNEXTLINE(cert-env33-c): it complains of the other categories, and makes this one */
    require(system("printf 'LC_NUMERIC\\ndecimal_point \",\"\\nthousands_sep \"\"\\n"
                   "grouping -1\\nEND LC_NUMERIC\\n' | localedef -c ./comma 2>/dev/null") >= 0);
    require(!setenv("LOCPATH", ".", true) && setlocale(LC_NUMERIC, "comma"));
    assert_ok(usp_export(recording,
                         SIZED(usp_export_options, "svg", NULL, check_for_comma, NULL, &local)));
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
    require(plain.data && local.data && !strcmp(plain.data, local.data));
}

TEST(an_import_replaces_nothing_until_it_has_something)
{
    AUTO_FCLOSE FILE *stacks = fopen("in.folded", "w");
    require(stacks && fputs("app;main;work 3\n", stacks) > 0 && !fflush(stacks));
    const struct usp_import_options *options = SIZED(usp_import_options, "imported.spool");
    assert_ok(usp_import("in.folded", options));
    assert_error(usp_import("/proc/self/exe", options), USP_ERROR_FORMAT, "");
    const char *const paths[] = {"imported.spool", "in.folded"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        AUTO(usp_recording) *recording = NULL;
        uint64_t count = 0;
        assert_ok(usp_recording_open(paths[i], &recording));
        assert_ok(usp_recording_read(recording, NULL, count_and_stop, &count));
        assert_int_equal(count, 3);
        assert_ok(usp_export(recording, SIZED(usp_export_options, NULL, "out.folded")));
    }
    assert_int_equal(access("out.folded.old", R_OK), 0);
}

TEST(structs_of_older_and_newer_headers_are_told_apart)
{
    struct usp_writer *writer;
    struct {
        struct usp_writer_options known;
        uint64_t later;
    } newer = {{sizeof(newer), "/dev/null"}};
    assert_ok(usp_writer_open(&newer.known, &writer));
    assert_ok(usp_writer_close(writer));
    newer.later = 1;
    assert_error(usp_writer_open(&newer.known, &writer), USP_ERROR_UNSUPPORTED, "upgrade");
    assert_null(writer);
    newer.known.size = offsetof(struct usp_writer_options, write);
    newer.known.write = refuse;
    assert_ok(usp_writer_open(&newer.known, &writer));
    assert_ok(usp_writer_close(writer));
    newer.known.size = 0;
    assert_error(usp_writer_open(&newer.known, &writer), USP_ERROR_USAGE, "sizeof");
}

TEST(a_recorder_is_started_controlled_and_closed)
{
    struct usp_recorder *recorder;
    const char *const command[] = {"sh", "-c", "ulimit -t 5; while :; do :; done", NULL};
    assert_ok(usp_recorder_start(SIZED(usp_recorder_options, (const char *[]){"run.spool", NULL},
                                       .command = command, .unwind = "in-process"),
                                 &recorder));
    AUTO_BUFFER status = {0}, notes = {0};
    int ending, pid = usp_recorder_command(recorder, NULL);
    do {
        status.size = 0;
        assert_int_equal(usp_recorder_wait(recorder, 20), 0);
        assert_ok(usp_recorder_control(recorder, "status-json", &status));
    } while (strtol(strstr(status.data, "\"samples\":") + strlen("\"samples\":"), NULL, 10) < 10);
    assert_ok(usp_recorder_control(recorder, "mark seen", NULL));
    assert_error(usp_recorder_control(recorder, "set-rate cpu-clock 99", NULL),
                 USP_ERROR_UNSUPPORTED, "fixed");
    kill(pid, SIGKILL);
    assert_int_equal(usp_recorder_wait(recorder, -1), 1);
    usp_recorder_command(recorder, &ending);
    assert_int_equal(WTERMSIG(ending), SIGKILL);
    assert_ok(usp_recorder_close(recorder));

    AUTO(usp_recording) *recording = NULL;
    assert_ok(usp_recording_open("run.spool", &recording));
    assert_ok(usp_recording_read_notes(recording, keep_text, &notes));
    assert_non_null(strstr(notes.data, "seen"));
    assert_string_equal(usp_recording_property(recording, "unwinder"), "in-process");
}

TEST(a_recorder_takes_new_targets_and_rates)
{
    struct usp_recorder *recorder;
    AUTO(usp_error) *refusal = usp_recorder_start(
        SIZED(usp_recorder_options, (const char *[]){"live.spool", NULL},
              (const char *[]){"cpu-clock", NULL}, .unwind = "fp", .is_controlled = 1),
        &recorder);
    char request[64];
    snprintf(request, sizeof(request), "add-tid %d , set-rate cpu-clock 1234 , status-json",
             getpid());
    AUTO_BUFFER status = {0};
    if (!refusal)
        refusal = usp_recorder_control(recorder, request, &status);
    if (usp_error_code(refusal) == USP_ERROR_PERMISSION && geteuid())
        skip();
    assert_ok(TAKE(refusal));
    require(status.data && strstr(status.data, "1234"));
    assert_int_equal(usp_recorder_wait(recorder, 0), 0);
    assert_ok(usp_recorder_control(recorder, "stop", NULL));
    assert_int_equal(usp_recorder_wait(recorder, -1), 1);
    assert_ok(usp_recorder_close(recorder));
}

RUN_TESTS(cmocka_unit_test(what_was_written_is_read_in_time_order_and_filtered),
          cmocka_unit_test(exports_pass_on_failures_and_damage),
          cmocka_unit_test(a_callback_that_failed_is_not_called_again),
          cmocka_unit_test(the_programs_locale_is_for_its_callbacks_and_not_for_exports),
          cmocka_unit_test(a_write_that_raises_a_signal_is_only_an_error),
          cmocka_unit_test(an_import_replaces_nothing_until_it_has_something),
          cmocka_unit_test(structs_of_older_and_newer_headers_are_told_apart),
          cmocka_unit_test(a_recorder_is_started_controlled_and_closed),
          cmocka_unit_test(a_recorder_takes_new_targets_and_rates))
