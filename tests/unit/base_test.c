#include "support/unit.h"

#include <errno.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/intern.h"
#include "base/quantity.h"
#include "base/queue.h"
#include "base/suggestions.h"
#include "base/text.h"
#include "base/thread.h"

TEST(varints_round_trip_and_a_cut_one_fails)
{
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        uint64_t value = random_next(&seed) >> random_below(&seed, 64);
        buffer_put_varint(&bytes, value);
        buffer_put_zigzag(&bytes, (int64_t)-value);
        struct cursor whole = cursor_over(bytes.data, bytes.size);
        assert_int_equal(cursor_varint(&whole), value);
        assert_int_equal(cursor_zigzag(&whole), -value);
        assert_false(whole.failed || cursor_left(&whole));

        struct cursor cut = cursor_over(bytes.data, random_below(&seed, bytes.size));
        cursor_varint(&cut);
        assert_int_equal(cursor_zigzag(&cut), 0);
        assert_true(cut.failed);
    }
}

TEST(cursor_reads_signed_and_big_endian_numbers)
{
    struct cursor cursor = cursor_over("\x80\x7f\x01\x02zz", 6);
    cursor.big_endian = true;
    assert_int_equal(cursor_sleb128(&cursor), -128);
    assert_int_equal(cursor_u16(&cursor), 0x0102);
    assert_string_equal(cursor_string(&cursor), "");
    assert_true(cursor.failed);
    assert_int_equal(cursor.position, 4);
}

TEST(map_agrees_with_an_array)
{
    CLEANUP(map_free) struct map map = {0};
    uint64_t seed = 2, expected[500] = {0};
    for (int i = 0; i < 100000; i++) {
        uint64_t key = random_below(&seed, ARRAY_SIZE(expected));
        assert_int_equal(map_get(&map, key << 32), expected[key]);
        expected[key] = random_below(&seed, 2) ? random_next(&seed) | 1 : 0;
        if (expected[key])
            assert_true(map_put(&map, key << 32, expected[key]));
        else
            map_remove(&map, key << 32);
    }
    size_t visited = 0;
    map_each(entry, &map) {
        assert_int_equal(entry->value, expected[entry->key >> 32]);
        visited++;
    }
    assert_int_equal(visited, map.count);
}

TEST(an_emptied_map_gives_its_memory_back)
{
    CLEANUP(map_free) struct map map = {0};
    for (uint64_t key = 0; key < 20000; key++)
        assert_true(map_put(&map, key, key + 1));
    for (uint64_t key = 0; key < 20000; key++)
        if (key % 1000)
            map_remove(&map, key);
    assert_int_equal(map.count, 20);
    assert_true(map.capacity <= 256);
    for (uint64_t key = 0; key < 20000; key++)
        assert_int_equal(map_get(&map, key), key % 1000 ? 0 : key + 1);
}

TEST(intern_numbers_distinct_keys)
{
    CLEANUP(intern_free) struct intern_table table = {0};
    for (uint64_t i = 0; i < 6000; i++)
        assert_int_equal(intern_string(&table, format_count(i % 3000).text), i % 3000);
    assert_string_equal(intern_text(&table, 2999), "2,999");
    assert_int_equal(intern_find(&table, "3,000", 5), INTERN_NONE);
}

TEST(errors_carry_their_context)
{
    assert_error(error_wrap(error_system(ENOENT, "cannot open %s", "a"), "report"),
                 USP_ERROR_NOT_FOUND, "report: cannot open a: No such file");
}

TEST(times_and_sizes_parse)
{
    uint64_t value;
    assert_ok(parse_duration("86400.000000001", NS_PER_SECOND, &value));
    assert_int_equal(value, 86400 * NS_PER_SECOND + 1);
    assert_ok(parse_duration(".5ms", NS_PER_SECOND, &value));
    assert_int_equal(value, 500000);
    assert_ok(parse_size("1.5M", &value));
    assert_int_equal(value, 3 << 19);
    assert_error(parse_duration("-1", 1, &value), USP_ERROR_USAGE, "not a time");
    assert_error(parse_size("99999999999G", &value), USP_ERROR_USAGE, "not a size");
    assert_error(parse_count("12x", &value), USP_ERROR_USAGE, "not a whole number");
}

TEST(printable_text_has_no_control_characters)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    put_printable(&out, "é\033[2J\xc2\x9b\xff\n");
    assert_string_equal(buffer_text(&out), "é\\x1b[2J\\xc2\\x9b\\xff\\x0a");
}

TEST(suggestions_are_the_nearest_names)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    struct suggestions suggestions = {.typed = "cpu-clok"};
    const char *names[] = {"page-faults", "cpu-clocks", "cpu-clock", "cpu-clock"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        suggestions_offer(&suggestions, names[i]);
    suggestions_put(&suggestions, &out);
    assert_string_equal(buffer_text(&out), "; did you mean cpu-clock or cpu-clocks?");
}

TEST(queue_is_bounded_and_drains_after_closing)
{
    AUTO(queue) *queue = queue_new(1);
    int item;
    assert_true(queue_push(queue, &item, 0));
    assert_false(queue_push(queue, &item, clock_now() + NS_PER_MS));
    queue_close(queue);
    assert_false(queue_ended(queue));
    assert_ptr_equal(queue_pop(queue, NO_DEADLINE), &item);
    assert_null(queue_pop(queue, NO_DEADLINE));
}

static struct usp_error *add_task(void *context, unsigned worker, size_t task)
{
    ((uint64_t *)context)[worker] += task;
    return task == 5000 ? error_new(USP_ERROR_LIMIT, "task 5000") : NULL;
}

TEST(parallel_for_runs_each_task_once_or_reports_an_error)
{
    uint64_t sums[3] = {0};
    assert_ok(parallel_for(1000, 3, add_task, sums));
    assert_int_equal(sums[0] + sums[1] + sums[2], 999 * 1000 / 2);
    assert_error(parallel_for(9000, 3, add_task, sums), USP_ERROR_LIMIT, "task 5000");
}

RUN_TESTS(cmocka_unit_test(varints_round_trip_and_a_cut_one_fails),
          cmocka_unit_test(cursor_reads_signed_and_big_endian_numbers),
          cmocka_unit_test(map_agrees_with_an_array),
          cmocka_unit_test(an_emptied_map_gives_its_memory_back),
          cmocka_unit_test(intern_numbers_distinct_keys),
          cmocka_unit_test(errors_carry_their_context), cmocka_unit_test(times_and_sizes_parse),
          cmocka_unit_test(printable_text_has_no_control_characters),
          cmocka_unit_test(suggestions_are_the_nearest_names),
          cmocka_unit_test(queue_is_bounded_and_drains_after_closing),
          cmocka_unit_test(parallel_for_runs_each_task_once_or_reports_an_error))
