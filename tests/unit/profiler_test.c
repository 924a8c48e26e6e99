/* Snapshots, labels, fork and generated code, in a process that profiles itself. */
#include "support/unit.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/thread.h"
#include "inprocess/sampler/sampled_thread.h"
#include "profiler/jit_registry.h"
#include "profiler/own_threads.h"

#define SIZED(type, ...) (&(struct type){sizeof(struct type), __VA_ARGS__})
#define AUTO_BUFFER CLEANUP(usp_buffer_free) struct usp_buffer
#define PAGE 4096
DEFINE_AUTO(usp_profiler, usp_profiler_free)
DEFINE_AUTO(usp_recording, usp_recording_free)

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char countdown[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

static uint64_t generate(void)
{
    char *page =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED);
    for (size_t at = 0; at < PAGE; at += 64)
        memcpy(page + at, countdown, sizeof(countdown));
    return (uint64_t)page;
}

static void run_for(uint64_t code, unsigned ms)
{
    uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + ms * NS_PER_MS;
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        ((void (*)(long))code)(200000);
}

static void name(uint64_t address, const char *text)
{
    assert_ok(usp_jit_register(SIZED(usp_jit_code, address, sizeof(countdown), text)));
}

static struct usp_profiler *start(void)
{
    struct usp_profiler *profiler;
    assert_ok(usp_profiler_start(SIZED(usp_profiler_options, .frequency = 2000), &profiler));
    return profiler;
}

static const char *folded(struct usp_profiler *profiler, const char *label, unsigned flags)
{
    static struct usp_buffer text;
    text.size = 0;
    assert_ok(usp_profiler_snapshot(profiler,
                                    SIZED(usp_export_options, "folded", NULL, usp_buffer_write,
                                          NULL, &text, SIZED(usp_filter, .label = label)),
                                    flags));
    return text.size ? text.data : "";
}

TEST(code_keeps_the_name_that_it_had_when_it_ran)
{
    uint64_t page = generate();
    name(page, "early");
    name(page + 128, "never_run");
    AUTO(usp_profiler) *profiler = start();
    assert_ok(usp_label_set("step", "1"));
    run_for(page, 30);
    assert_ok(usp_label_set("step", "between"));
    name(page, "replaced");
    assert_ok(usp_jit_move(page, page + 64));
    assert_error(usp_jit_move(page, page + 64), USP_ERROR_NOT_FOUND, "no registered code");
    assert_ok(usp_label_set("step", "2"));
    run_for(page + 64, 30);
    assert_ok(usp_label_set("step", "3"));
    run_for(page, 30);
    usp_label_clear();
    name(page, "too_late");
    usp_jit_retire(page, PAGE);

    assert_non_null(strstr(folded(profiler, "step=1", 0), ";early "));
    assert_null(strstr(folded(profiler, "step=1", 0), "replaced"));
    assert_non_null(strstr(folded(profiler, "step=2", 0), ";replaced "));
    assert_non_null(strstr(folded(profiler, "step=3", 0), ";[jit]"));
    assert_null(strstr(folded(profiler, "step=3", 0), "replaced"));
    assert_null(strstr(folded(profiler, NULL, 0), "too_late"));
    assert_null(strstr(folded(profiler, NULL, 0), "never_run"));
}

static uint64_t asked[8], asked_count;

static void resolve(void *page, uint64_t address, uint64_t time)
{
    asked[asked_count++ % ARRAY_SIZE(asked)] = time ? address - (uint64_t)page : PAGE;
    usp_error_free(usp_jit_register(SIZED(usp_jit_code, address & -64ULL, 64, "resolved")));
}

TEST(a_resolver_is_asked_once_and_only_about_sampled_code)
{
    uint64_t page = generate();
    usp_jit_set_resolver(resolve, (void *)page);
    AUTO(usp_profiler) *profiler = start();
    run_for(page + 192, 50);
    assert_ok(usp_profiler_stop(profiler));
    usp_jit_set_resolver(NULL, NULL);
    usp_jit_retire(page, PAGE);
    assert_int_equal(asked_count, 1);
    assert_in_range(asked[0], 192, 192 + sizeof(countdown));
    assert_non_null(strstr(folded(profiler, NULL, 0), ";resolved "));
    assert_null(strstr(folded(profiler, NULL, 0), "[jit]"));
}

static pthread_mutex_t runtime = PTHREAD_MUTEX_INITIALIZER;
static const char *occupant;

static void resolve_occupant(void *context, uint64_t address, uint64_t time)
{
    (void)context, (void)time;
    HOLD(&runtime);
    usp_error_free(usp_jit_register(SIZED(usp_jit_code, address & -64ULL, 64, occupant)));
}

TEST(a_late_answer_does_not_name_the_code_that_was_there_before)
{
    uint64_t page = generate();
    usp_jit_set_resolver(resolve_occupant, NULL);
    AUTO(usp_profiler) *profiler = start();
    {
        HOLD(&runtime);
        assert_ok(usp_label_set("step", "1"));
        run_for(page, 20);
        usp_jit_retire(page, 64);
        occupant = "successor";
    }
    assert_ok(usp_label_set("step", "2"));
    run_for(page, 20);
    usp_label_clear();
    assert_ok(usp_profiler_stop(profiler));
    usp_jit_set_resolver(NULL, NULL);
    usp_jit_retire(page, PAGE);
    assert_non_null(strstr(folded(profiler, "step=1", 0), ";[jit]"));
    assert_null(strstr(folded(profiler, "step=1", 0), "successor"));
    assert_non_null(strstr(folded(profiler, "step=2", 0), ";successor "));
}

struct totals {
    uint64_t samples, dropped;
};

static int count_sample(void *totals, const struct usp_sample *sample)
{
    ((struct totals *)totals)->samples += sample->count;
    return 0;
}

static int count_gap(void *totals, const struct usp_note *note)
{
    ((struct totals *)totals)->dropped += strcmp(note->text, "slow-subscriber") ? 0 : note->count;
    return 0;
}

static struct totals totals_of(const struct usp_buffer *bytes)
{
    AUTO(usp_recording) *recording = NULL;
    struct totals totals = {0};
    assert_ok(usp_recording_open_memory(bytes->data, bytes->size, &recording));
    assert_ok(usp_recording_read(recording, NULL, count_sample, &totals));
    assert_ok(usp_recording_read_notes(recording, count_gap, &totals));
    return totals;
}

static struct totals take(struct usp_profiler *profiler, unsigned flags)
{
    AUTO_BUFFER bytes = {0};
    assert_ok(usp_profiler_snapshot(
        profiler, SIZED(usp_export_options, .write = usp_buffer_write, .context = &bytes), flags));
    return totals_of(&bytes);
}

TEST(snapshots_and_what_they_dropped_add_up_to_the_output)
{
    AUTO_BUFFER output = {0};
    AUTO(usp_profiler) *profiler = NULL;
    uint64_t page = generate(), sum = 0;
    assert_ok(usp_profiler_start(
        SIZED(usp_profiler_options, NULL, usp_buffer_write, NULL, &output, .history_size = 2),
        &profiler));
    for (int i = 0; i < 3; i++) {
        run_for(page, 20);
        struct totals totals = take(profiler, USP_SNAPSHOT_RESET);
        sum += totals.samples + totals.dropped;
    }
    do
        run_for(page, 5);
    while (!usleep(100000) && !take(profiler, 0).dropped);
    assert_ok(usp_profiler_stop(profiler));
    struct totals last = take(profiler, 0);
    assert_true(sum >= 30);
    assert_int_equal(sum + last.samples + last.dropped, totals_of(&output).samples);
}

static atomic_bool is_found;

static void *work_until_found(void *code)
{
    error_discard(usp_label_set("thread", "second"));
    while (!is_found)
        run_for((uint64_t)code, 1);
    return NULL;
}

static bool finds_a_new_thread(struct usp_profiler *profiler)
{
    pthread_t thread;
    is_found = false;
    require(!pthread_create(&thread, NULL, work_until_found, (void *)generate()));
    for (int tries = 0; tries < 1000 && !*folded(profiler, "thread=second", 0); tries++)
        usleep(10000);
    is_found = true;
    pthread_join(thread, NULL);
    return *folded(profiler, "thread=second", 0);
}

TEST(a_program_may_have_a_name_like_the_librarys_threads)
{
    char former[THREAD_NAME_SIZE];
    prctl(PR_GET_NAME, former);
    prctl(PR_SET_NAME, "usp-agent");
    AUTO(usp_profiler) *profiler = start();
    run_for(generate(), 30);
    assert_true(take(profiler, 0).samples);
    assert_true(finds_a_new_thread(profiler));
    prctl(PR_SET_NAME, former);
}

static atomic_uint notice_count;
static char first_notice[256];

static void keep_notice(void *context, const char *message)
{
    (void)context;
    if (!notice_count)
        snprintf(first_notice, sizeof(first_notice), "%s", message);
    notice_count++;
}

static rlim_t limit_descriptors(rlim_t count)
{
    struct rlimit former;
    require(!getrlimit(RLIMIT_NOFILE, &former) &&
            !setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, former.rlim_max}));
    return former.rlim_cur;
}

TEST(sampling_outlasts_a_shortage_of_descriptors)
{
    AUTO(usp_profiler) *profiler = NULL;
    notice_count = 0;
    assert_ok(usp_profiler_start(SIZED(usp_profiler_options, .notice = keep_notice), &profiler));
    unsigned before = notice_count;
    rlim_t former = limit_descriptors(0);
    for (int tries = 0; tries < 1000 && notice_count == before; tries++)
        usleep(10000);
    limit_descriptors(former);
    assert_true(finds_a_new_thread(profiler));
    assert_ok(usp_profiler_stop(profiler));
    assert_true(notice_count > before);
}

static struct usp_error *ignore_tracking(void *context, const struct tracking *record)
{
    (void)context, (void)record;
    return NULL;
}

TEST(a_thread_that_could_not_be_sampled_may_ask_again)
{
    struct own_threads threads = {{NS_PER_SECOND, 16 << 10, 16, USP_CLOCK_TIMER}};
    struct capture_consumer consumer = {.tracking = ignore_tracking};
    struct rlimit former;
    AUTO(binary_set) *binaries = NULL;
    assert_ok(binary_set_new(&(struct binary_set_options){0}, &binaries));
    assert_ok(harvester_new(binaries, &consumer, &threads.harvester));
    require(!getrlimit(RLIMIT_SIGPENDING, &former) &&
            !setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, former.rlim_max}));
    assert_ok(own_threads_scan(&threads));
    assert_error(own_threads_add_this(&threads), USP_ERROR_SYSTEM, "cannot sample thread");
    require(!setrlimit(RLIMIT_SIGPENDING, &former));
    assert_ok(own_threads_add_this(&threads));
    own_threads_stop(&threads);
    harvester_free(threads.harvester);
}

/* It stays in /proc, and keeps its clock, for as long as the process lives. */
static void *try_the_first_thread(void *unused)
{
    struct trigger trigger;
    while (!trigger_open(&trigger, getpid(), NS_PER_SECOND, USP_CLOCK_PERF_EVENT)) {
        trigger_start(&trigger);
        trigger_close(&trigger);
    }
    _exit(trigger_open(&trigger, getpid(), NS_PER_SECOND, USP_CLOCK_AUTO));
    return unused;
}

TEST(a_thread_that_has_ended_is_no_reason_for_a_timer)
{
    struct trigger trigger;
    if (trigger_open(&trigger, gettid(), NS_PER_SECOND, USP_CLOCK_PERF_EVENT))
        skip();
    assert_int_equal(trigger_start(&trigger), 0);
    trigger_close(&trigger);
    int status = -1;
    pthread_t thread;
    pid_t child = fork();
    if (!child && !pthread_create(&thread, NULL, try_the_first_thread, NULL))
        syscall(SYS_exit, 0);
    waitpid(child, &status, 0);
    assert_int_equal(WEXITSTATUS(status), ESRCH);
}

TEST(a_start_behind_a_blocked_signal_gives_a_notice)
{
    sigset_t all, former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    AUTO(usp_profiler) *profiler = NULL;
    notice_count = 0;
    assert_ok(usp_profiler_start(SIZED(usp_profiler_options, .notice = keep_notice), &profiler));
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    assert_non_null(strstr(first_notice, "blocks SIGURG"));
}

static bool profile_the_child(struct usp_profiler *parents, uint64_t page)
{
    struct usp_profiler *own;
    if (usp_error_code(usp_profiler_stop(parents)) != USP_ERROR_USAGE ||
        usp_profiler_start(NULL, &own))
        return false;
    usp_profiler_free(parents);
    run_for(page, 30);
    return take(own, 0).samples >= 10;
}

TEST(there_is_one_profiler_for_each_process)
{
    AUTO(usp_profiler) *profiler = start();
    struct usp_profiler *second;
    assert_error(usp_profiler_start(NULL, &second), USP_ERROR_USAGE, "already");
    /* A sanitizer's allocator may be locked in the child, so the other threads should be idle. */
    usleep(15000);
    int status = -1;
    pid_t child = fork();
    if (!child)
        _exit(!profile_the_child(profiler, generate()));
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_ok(usp_profiler_stop(profiler));
    assert_ptr_equal(signal(SIGURG, SIG_DFL), SIG_DFL);
}

TEST(labels_are_replaced_removed_and_bounded)
{
    char long_value[MAX_LABELS_SIZE] = {0};
    assert_ok(usp_label_set("a", "1"));
    assert_ok(usp_label_set("ab", "x=y"));
    assert_ok(usp_label_set("a", "2"));
    assert_string_equal(thread_labels, "ab=x=y\na=2");
    assert_ok(usp_label_set("ab", NULL));
    memset(long_value, 'v', MAX_LABELS_SIZE - strlen("a=2\nb="));
    assert_error(usp_label_set("b", long_value), USP_ERROR_LIMIT, "1023");
    assert_error(usp_label_set("b=", ""), USP_ERROR_USAGE, "key");
    assert_string_equal(thread_labels, "a=2");
    assert_ok(usp_label_set("b", long_value + 1));
    assert_int_equal(strlen(thread_labels), MAX_LABELS_SIZE - 1);
    usp_label_clear();
    assert_ok(usp_label_set("a", NULL));
    assert_string_equal(thread_labels, "");
}

TEST(the_registry_agrees_with_a_log_of_its_changes)
{
    enum {
        STEPS = 400,
        SPACE = 64,
        BASE = 4096
    };
    static uint16_t owners[STEPS + 1][SPACE];
    uint64_t times[STEPS + 1] = {0}, seed = 3;
    jit_registry_watch(true);
    for (unsigned step = 1; step <= STEPS; step++) {
        uint64_t first = random_below(&seed, SPACE - 8), size = 1 + random_below(&seed, 8);
        bool adds = random_below(&seed, 3);
        memcpy(owners[step], owners[step - 1], sizeof(*owners));
        for (uint64_t at = 0; at < SPACE; at++) {
            for (uint64_t hit = first; hit < first + size; hit++)
                if (owners[step - 1][at] == owners[step - 1][hit])
                    owners[step][at] = 0;
            if (adds && at - first < size)
                owners[step][at] = step;
        }
        char text[8];
        snprintf(text, sizeof(text), "%u", step);
        if (adds)
            assert_ok(usp_jit_register(SIZED(usp_jit_code, BASE + first, size, text)));
        else
            usp_jit_retire(BASE + first, size);
        for (times[step] = clock_now(); clock_now() == times[step];)
            continue;
    }
    for (unsigned step = 1; step <= STEPS; step++) {
        for (unsigned at = 0; at < SPACE; at++) {
            const struct jit_code *code = jit_registry_find(BASE + at, times[step]);
            assert_int_equal(code ? strtol(code->name, NULL, 10) : 0, owners[step][at]);
        }
    }
    jit_registry_watch(false);
}

RUN_TESTS(cmocka_unit_test(code_keeps_the_name_that_it_had_when_it_ran),
          cmocka_unit_test(a_resolver_is_asked_once_and_only_about_sampled_code),
          cmocka_unit_test(a_late_answer_does_not_name_the_code_that_was_there_before),
          cmocka_unit_test(a_program_may_have_a_name_like_the_librarys_threads),
          cmocka_unit_test(sampling_outlasts_a_shortage_of_descriptors),
          cmocka_unit_test(a_thread_that_could_not_be_sampled_may_ask_again),
          cmocka_unit_test(a_thread_that_has_ended_is_no_reason_for_a_timer),
          cmocka_unit_test(a_start_behind_a_blocked_signal_gives_a_notice),
          cmocka_unit_test(snapshots_and_what_they_dropped_add_up_to_the_output),
          cmocka_unit_test(there_is_one_profiler_for_each_process),
          cmocka_unit_test(labels_are_replaced_removed_and_bounded),
          cmocka_unit_test(the_registry_agrees_with_a_log_of_its_changes))
