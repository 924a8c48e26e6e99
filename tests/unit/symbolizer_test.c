/* The symbolizer at work on this very program, and on a copy of it that misbehaves. */
#include "symbols/symbolizer.h"

#include <fcntl.h>
#include <link.h>
#include <semaphore.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/thread.h"
#include "support/unit.h"

struct bench {
    struct binary_set *set;
    struct symbolizer *symbolizer;
    pthread_mutex_t lock;
    char name[256], module[32], provenance[512];
    unsigned functions, chains;
    bool is_idle, fails;
    sem_t *gate; /* holds up each chain */
};

static struct usp_error *hear_function(void *context, const struct function_symbol *function)
{
    struct bench *bench = context;
    HOLD(&bench->lock);
    snprintf(bench->name, sizeof(bench->name), "%s", function->name ?: "");
    snprintf(bench->module, sizeof(bench->module), "%s", function->module ?: "");
    bench->is_idle = function->is_idle;
    bench->functions++;
    return bench->fails ? error_new(USP_ERROR_LIMIT, "the disk is full") : NULL;
}

static struct usp_error *hear_chain(void *context,
                                    __attribute__((unused)) const struct source_chain *chain)
{
    struct bench *bench = context;
    if (bench->gate)
        sem_wait(bench->gate);
    HOLD(&bench->lock);
    bench->chains++;
    return NULL;
}

static struct usp_error *hear_provenance(void *context, __attribute__((unused)) uint32_t binary,
                                         const char *text)
{
    struct bench *bench = context;
    snprintf(bench->provenance, sizeof(bench->provenance), "%s", text);
    return NULL;
}

static void start(struct bench *bench)
{
    assert_ok(binary_set_new(&(struct binary_set_options){0}, &bench->set));
    assert_ok(
        symbolizer_new(&(struct symbolizer_options){0}, bench->set,
                       (struct symbol_sink){hear_function, hear_chain, hear_provenance, bench},
                       &bench->symbolizer));
}

static void stop(struct bench *bench)
{
    symbolizer_free(bench->symbolizer);
    binary_set_free(bench->set);
}

static int find_bias(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *bias)
{
    *(uintptr_t *)bias = info->dlpi_addr;
    return 1;
}

/* A frame in the file at `path`, which is this program or a copy of it. */
static struct frame frame_of(struct bench *bench, const char *path, uintptr_t code)
{
    AUTO(elf_file) *file = NULL;
    struct mapped_binary binary;
    struct frame frame = {0};
    uintptr_t bias = 0;
    dl_iterate_phdr(find_bias, &bias);
    assert_ok(elf_file_open("/proc/self/exe", &file));
    assert_ok(binary_set_map(
        bench->set, &(struct mapped_file){.path = path, .build_id = *elf_file_build_id(file)},
        &binary));
    assert_true(elf_file_offset_of(file, code - bias, &frame.offset));
    frame.binary = binary.info->id;
    return frame;
}

static void name(struct bench *bench, struct frame frame, enum naming_depth depth)
{
    assert_ok(symbolizer_request(bench->symbolizer, &frame, 1));
    assert_ok(symbolizer_wait(bench->symbolizer, depth, NO_DEADLINE));
}

static char *copy_of_self(const char *name)
{
    CLEANUP(buffer_free) struct buffer image = {0};
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_ok(read_file(&image, "/proc/self/exe"));
    assert_ok(write_all(fd, image.data, image.size, name));
    return realpath(name, NULL);
}

TEST(functions_do_not_wait_for_lines)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    CLEANUP(stop) struct bench bench = {.gate = &gate};
    start(&bench);
    name(&bench, frame_of(&bench, "/proc/self/exe", (uintptr_t)stop), NAMING_FUNCTIONS);
    name(&bench, frame_of(&bench, "/proc/self/exe", (uintptr_t)buffer_grow), NAMING_FUNCTIONS);
    assert_string_equal(bench.name, "buffer_grow");
    assert_ok(symbolizer_wait(bench.symbolizer, NAMING_EVERYTHING, clock_now() + NS_PER_MS));
    assert_int_equal(bench.chains, 0);
    sem_post(&gate);
    sem_post(&gate);
    assert_ok(symbolizer_wait(bench.symbolizer, NAMING_EVERYTHING, NO_DEADLINE));
    assert_int_equal(bench.chains, 2);
}

TEST(each_function_and_address_is_sent_once)
{
    CLEANUP(stop) struct bench bench = {0};
    start(&bench);
    struct frame frame = frame_of(&bench, "/proc/self/exe", (uintptr_t)buffer_grow);
    name(&bench, frame, NAMING_EVERYTHING);
    name(&bench, frame, NAMING_EVERYTHING);
    name(&bench, (struct frame){frame.offset + 1, frame.binary, true}, NAMING_EVERYTHING);
    name(&bench, (struct frame){frame.offset + 1, frame.binary}, NAMING_EVERYTHING);
    name(&bench, (struct frame){1, BINARY_UNKNOWN}, NAMING_EVERYTHING);
    assert_int_equal(bench.functions, 1);
    assert_int_equal(bench.chains, 2);
}

TEST(a_failure_of_the_sink_comes_back)
{
    CLEANUP(stop) struct bench bench = {.fails = true};
    start(&bench);
    struct frame frame = frame_of(&bench, "/proc/self/exe", (uintptr_t)buffer_grow);
    assert_ok(symbolizer_request(bench.symbolizer, &frame, 1));
    assert_error(symbolizer_wait(bench.symbolizer, NAMING_FUNCTIONS, NO_DEADLINE), USP_ERROR_LIMIT,
                 "the disk is full");
}

TEST(a_file_that_shrinks_costs_only_its_names)
{
    CLEANUP(stop) struct bench bench = {0};
    start(&bench);
    AUTO_FREE char *early = copy_of_self("early"), *late = copy_of_self("late");
    struct frame frame = frame_of(&bench, early, (uintptr_t)buffer_grow);
    assert_int_equal(truncate(early, 5000), 0);
    name(&bench, frame, NAMING_EVERYTHING);
    assert_int_equal(bench.functions, 0);
    assert_non_null(strstr(bench.provenance, "none: "));

    name(&bench, frame_of(&bench, late, (uintptr_t)buffer_grow), NAMING_EVERYTHING);
    assert_int_equal(bench.chains, 1);
    assert_int_equal(truncate(late, 0), 0);
    name(&bench, frame_of(&bench, late, (uintptr_t)symbolizer_new), NAMING_EVERYTHING);
    assert_true(!strcmp(bench.name, "buffer_grow") || !strcmp(bench.name, "symbolizer_new"));
    unlink(early);
    unlink(late);
}

TEST(more_binaries_than_descriptors)
{
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, before.rlim_max}), 0);
    CLEANUP(stop) struct bench bench = {0};
    start(&bench);
    char path[256] = "/proc/self/exe";
    for (unsigned i = 1; i <= 100; i++) {
        memmove(path + 1, path, strlen(path) + 1); /* one more slash makes it another binary */
        name(&bench, frame_of(&bench, path, (uintptr_t)buffer_grow), NAMING_EVERYTHING);
        assert_int_equal(bench.chains, i);
    }
    setrlimit(RLIMIT_NOFILE, &before);
}

TEST(kernel_code_that_comes_and_goes)
{
    const uint64_t place = 0xffffffffc0000000;
    const struct binary_info *kernel;
    CLEANUP(stop) struct bench bench = {0};
    start(&bench);
    assert_ok(binary_set_add(bench.set, &(struct binary_info){.kind = BINARY_KERNEL}, &kernel));
    assert_ok(symbolizer_add_kernel_symbol(bench.symbolizer, place, 100, "bpf_prog_1_old"));
    assert_ok(symbolizer_add_kernel_symbol(bench.symbolizer, place + 500, 9, "do_idle.part.0"));
    assert_ok(symbolizer_add_kernel_symbol(bench.symbolizer, place + 50, 100, "bpf_prog_2_new"));
    name(&bench, (struct frame){place + 10, kernel->id}, NAMING_FUNCTIONS);
    assert_int_equal(bench.functions, 0);
    name(&bench, (struct frame){place + 60, kernel->id}, NAMING_FUNCTIONS);
    assert_string_equal(bench.name, "bpf_prog_2_new");
    assert_string_equal(bench.module, "bpf");
    assert_false(bench.is_idle);
    name(&bench, (struct frame){place + 500, kernel->id}, NAMING_FUNCTIONS);
    assert_true(bench.is_idle);
}

RUN_TESTS(cmocka_unit_test(functions_do_not_wait_for_lines),
          cmocka_unit_test(each_function_and_address_is_sent_once),
          cmocka_unit_test(a_failure_of_the_sink_comes_back),
          cmocka_unit_test(a_file_that_shrinks_costs_only_its_names),
          cmocka_unit_test(more_binaries_than_descriptors),
          cmocka_unit_test(kernel_code_that_comes_and_goes))
