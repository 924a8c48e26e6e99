#include "support/unit.h"

#include "base/clock.h"
#include "capture/waits.h"

#define START_TIME 1000
#define LENGTH 77

enum {
    STILL_WAITING = 1,
    LOST_ITS_END,
    LOST_ITS_START,
    ENDS_LATE
};

static bool is_under_way(void *unused, int32_t tid, uint64_t start_time)
{
    (void)unused;
    return tid == STILL_WAITING && start_time == START_TIME;
}

/* This and the next give the length of the span that they complete, or 0. */
static uint64_t begin(struct wait_table *table, int32_t tid)
{
    struct sample start = {.time = START_TIME,
                           .thread = {tid, tid, "a", "a"},
                           .depth = 1,
                           .frames = &(struct frame){0}};
    AUTO_FREE struct sample *span = NULL;
    assert_ok(wait_table_begin(table, &start, &span));
    return span ? span->period : 0;
}

static uint64_t end(struct wait_table *table, int32_t tid)
{
    AUTO_FREE struct sample *span = NULL;
    assert_ok(wait_table_end(table, tid, START_TIME, LENGTH, &span));
    return span ? span->period : 0;
}

TEST(only_halves_that_stay_alone_after_their_wait_are_forgotten)
{
    struct wait_table *table = wait_table_new();
    require(table);
    assert_false(begin(table, STILL_WAITING) || begin(table, LOST_ITS_END) ||
                 end(table, LOST_ITS_START) || begin(table, ENDS_LATE));
    assert_true(wait_table_sweep(table, 100 * NS_PER_SECOND, is_under_way, NULL));
    assert_true(wait_table_sweep(table, 101 * NS_PER_SECOND, is_under_way, NULL));
    assert_int_equal(end(table, ENDS_LATE), LENGTH);
    assert_false(wait_table_sweep(table, 110 * NS_PER_SECOND, is_under_way, NULL));
    assert_int_equal(end(table, STILL_WAITING), LENGTH);
    assert_false(end(table, LOST_ITS_END) || begin(table, LOST_ITS_START));
    wait_table_free(table);
}

RUN_TESTS(cmocka_unit_test(only_halves_that_stay_alone_after_their_wait_are_forgotten))
