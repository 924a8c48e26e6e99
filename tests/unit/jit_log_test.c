#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "model/binary_info.h"
#include "support/unit.h"
#include "symbols/jit/log.h"

#define BASE 0x7f0000000000ULL
#define SPACE 200000

static struct jit_log *open_log(enum jit_kind kind, uint64_t watched_since, int *fd)
{
    *fd = memfd_create("log", MFD_CLOEXEC);
    struct jit_log *log = jit_log_new(dup(*fd), kind, watched_since);
    require(log);
    return log;
}

static void append(struct jit_log *log, int fd, struct bytes bytes, bool is_final)
{
    assert_ok(write_all(fd, bytes.data, bytes.size, "log"));
    while (jit_log_backlog(log))
        assert_ok(jit_log_advance(log, 1, is_final));
    assert_ok(jit_log_advance(log, 1, is_final));
}

static void append_text(struct jit_log *log, int fd, const char *text, bool is_final)
{
    append(log, fd, (struct bytes){(const uint8_t *)text, strlen(text)}, is_final);
}

static const char *name_at(struct jit_log *log, uint64_t address, uint64_t time)
{
    uint64_t offset;
    struct function_symbol function;
    assert_ok(jit_log_offset(log, address, time, &offset));
    assert_ok(jit_log_find(log, offset, &function));
    assert_true(!function.size || offset - function.start < function.size);
    return function.size ? function.name : "";
}

TEST(maps_as_runtimes_and_people_write_them)
{
    AUTO_CLOSE int fd;
    AUTO(jit_log) *log = open_log(JIT_PERF_MAP, 0, &fd);
    append_text(log, fd,
                "\xef\xbb\xbf"
                "1000 10 JS:*f /a b.js:1:2\r\n"
                "\n# nonsense\n2000 zz bad\n3000 0 empty\n4000 10\n"
                "0x0000000000005000 0x0000000000000020 long Hot.loop(int)\n"
                "  6A00\t1F   _ZN1a1bEv \n"
                "ffffffffffffff00 1000 wraps\n"
                "7000 10 unended",
                true);
    assert_string_equal(name_at(log, 0x100f, 1), "JS:*f /a b.js:1:2");
    assert_string_equal(name_at(log, 0x501f, 1), "long Hot.loop(int)");
    assert_string_equal(name_at(log, 0x6a00, 1), "a::b()");
    assert_string_equal(name_at(log, 0x7000, 1), "unended");
    for (const uint64_t *each = (uint64_t[]){0x1010, 0x2000, 0x3000, 0x4000, 0x10, 0}; *each;
         each++)
        assert_string_equal(name_at(log, *each, 1), "");
}

TEST(half_a_line_waits_for_the_rest)
{
    AUTO_CLOSE int fd;
    AUTO(jit_log) *log = open_log(JIT_PERF_MAP, 1, &fd);
    append_text(log, fd, "1000 10 who", false);
    assert_string_equal(name_at(log, 0x1000, clock_now()), "");
    append_text(log, fd, "le\n", false);
    assert_string_equal(name_at(log, 0x1000, clock_now()), "whole");
}

TEST(a_map_that_is_written_anew_is_read_anew)
{
    AUTO_CLOSE int fd;
    AUTO(jit_log) *log = open_log(JIT_PERF_MAP, 1, &fd);
    append_text(log, fd, "1000 10 old\n", false);
    assert_string_equal(name_at(log, 0x1000, clock_now()), "old");
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    append_text(log, fd, "2000 10 new and longer\n", false);
    assert_string_equal(name_at(log, 0x1000, clock_now()), "");
    assert_string_equal(name_at(log, 0x2000, clock_now()), "new and longer");
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_string_equal(name_at(log, 0x2000, clock_now()), "");
}

struct code {
    uint64_t start, size;
};

static void put_load(struct buffer *out, struct code code, uint64_t number)
{
    char name[24];
    size_t size = snprintf(name, sizeof(name), "%" PRIu64, number) + 1;
    buffer_put(out, (uint32_t[]){0, 56 + size + code.size % 100}, 8);
    buffer_put(out, (uint64_t[]){number, 0, code.start, code.start, code.size, number}, 48);
    buffer_put(out, name, size);
    buffer_put(out, (uint8_t[100]){0}, code.size % 100);
}

/* Record N is from time N and is called N. Each address must get the last that held it by then. */
static void check_against_plain_search(enum jit_kind kind)
{
    static struct code codes[20000];
    uint64_t seed = 5;
    AUTO_CLOSE int fd;
    AUTO(jit_log) *log = open_log(kind, 0, &fd);
    CLEANUP(buffer_free) struct buffer file = {0};
    if (kind == JIT_DUMP)
        buffer_put(&file, (uint32_t[10]){0x4A695444, 1, 40}, 40);
    for (uint64_t count = 1; count < ARRAY_SIZE(codes); count++) {
        struct code code = codes[count] =
            (struct code){BASE + random_below(&seed, SPACE), 1 + random_below(&seed, 300)};
        if (kind == JIT_DUMP)
            put_load(&file, code, count);
        else
            buffer_printf(&file, "%" PRIx64 " %" PRIx64 " %" PRIu64 "\n", code.start, code.size,
                          count);
        if (count % 4999)
            continue;
        size_t cut = random_below(&seed, file.size);
        append(log, fd, (struct bytes){file.data, cut}, false);
        append(log, fd, (struct bytes){file.data + cut, file.size - cut}, false);
        file.size = 0;
        for (int trial = 0; trial < 500; trial++) {
            uint64_t address = BASE + random_below(&seed, SPACE);
            uint64_t time = kind == JIT_DUMP ? 1 + random_below(&seed, count) : count, expected = 0;
            for (uint64_t i = 1; i <= count && (i <= time || !expected); i++)
                expected = address - codes[i].start < codes[i].size ? i : expected;
            assert_int_equal(strtoull(name_at(log, address, time), NULL, 10), expected);
        }
    }
}

TEST(the_last_line_of_a_map_counts)
{
    check_against_plain_search(JIT_PERF_MAP);
}

TEST(a_dump_tells_what_was_there_when)
{
    check_against_plain_search(JIT_DUMP);
}

RUN_TESTS(cmocka_unit_test(maps_as_runtimes_and_people_write_them),
          cmocka_unit_test(half_a_line_waits_for_the_rest),
          cmocka_unit_test(a_map_that_is_written_anew_is_read_anew),
          cmocka_unit_test(the_last_line_of_a_map_counts),
          cmocka_unit_test(a_dump_tells_what_was_there_when))
