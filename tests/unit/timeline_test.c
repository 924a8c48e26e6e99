#include "support/unit.h"

#include "model/timeline.h"

#define PAGES 48
#define STEPS 3000

static void apply(struct timeline *timeline, struct tracking record)
{
    assert_ok(timeline_apply(timeline, &record));
}

static void map(struct timeline *timeline, int pid, uint64_t time, struct mapping mapping)
{
    apply(timeline, (struct tracking){TRACK_MAP, time, pid, pid, .mapping = mapping});
}

static struct frame frame_at(struct timeline *timeline, int pid, uint64_t address, uint64_t time)
{
    return mapping_frame(image_find(timeline_image(timeline, pid, time), address, time), address,
                         0);
}

static bool count_pages(void *context, const struct mapping *mapping)
{
    *(uint64_t *)context += mapping->end - mapping->start;
    return true;
}

TEST(every_address_resolves_as_it_did_at_any_time)
{
    static struct frame expected[STEPS][PAGES];
    AUTO(timeline) *timeline = timeline_new();
    uint64_t seed = 7;
    for (uint64_t time = 1; time < STEPS; time++) {
        /* High pages seldom change, so a search for them passes over long stretches. */
        uint64_t start = random_below(&seed, time % 200 ? PAGES / 4 : PAGES);
        uint64_t end = start + 1 + random_below(&seed, 6);
        struct mapping mapping = {start, MIN(end, PAGES), random_below(&seed, 3) + start,
                                  random_below(&seed, 4)};
        enum tracking_kind kind = mapping.binary ? TRACK_MAP : TRACK_UNMAP;
        apply(timeline, (struct tracking){kind, time, 1, 1, .mapping = mapping});
        for (uint64_t page = 0; page < PAGES; page++)
            expected[time][page] = page >= start && page < end ? mapping_frame(&mapping, page, 0)
                                                               : expected[time - 1][page];
    }
    for (uint64_t horizon = 0; horizon < STEPS; horizon += 1300) {
        timeline_forget(timeline, horizon);
        for (uint64_t time = horizon; time < STEPS; time++) {
            uint64_t mapped = 0, visited = 0;
            for (uint64_t page = 0; page < PAGES; page++) {
                struct frame frame = frame_at(timeline, 1, page, time);
                assert_int_equal(frame.binary, expected[time][page].binary);
                if (frame.binary)
                    assert_int_equal(frame.offset, expected[time][page].offset);
                mapped += frame.binary != 0;
            }
            assert_true(
                image_visit(timeline_image(timeline, 1, time), time, count_pages, &visited));
            assert_int_equal(visited, mapped);
        }
    }
}

TEST(fork_exec_and_a_reused_pid_each_start_an_image)
{
    AUTO(timeline) *timeline = timeline_new();
    apply(timeline, (struct tracking){TRACK_EXEC, 1, 1, 1, .comm = "shell"});
    map(timeline, 1, 2, (struct mapping){100, 200, 0, 1});
    apply(timeline, (struct tracking){TRACK_FORK, 10, 2, 2, 1, 1});
    apply(timeline, (struct tracking){TRACK_EXEC, 20, 2, 2, .comm = "tool"});
    map(timeline, 2, 22, (struct mapping){100, 200, 0, 2});
    apply(timeline, (struct tracking){TRACK_EXIT, 30, 2, 2});
    assert_false(timeline_is_alive(timeline, 2));
    apply(timeline, (struct tracking){TRACK_FORK, 40, 2, 2, 1, 1});

    const struct {
        uint64_t time;
        uint32_t binary;
        const char *comm;
    } cases[] = {{15, 1, "shell"}, {21, 0, "tool"}, {35, 2, "tool"}, {45, 1, "shell"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct thread_info thread = {2, 2};
        timeline_name_thread(timeline, &thread, cases[i].time);
        assert_string_equal(thread.comm, cases[i].comm);
        assert_int_equal(frame_at(timeline, 2, 150, cases[i].time).binary, cases[i].binary);
    }
}

TEST(parent_and_child_change_their_mappings_apart)
{
    AUTO(timeline) *timeline = timeline_new();
    map(timeline, 1, 1, (struct mapping){100, 200, 0, 1});
    for (int pid = 2; pid <= 3; pid++)
        apply(timeline, (struct tracking){TRACK_FORK, 10, pid, pid, 1, 1});
    map(timeline, 1, 20, (struct mapping){100, 200, 0, 2});
    map(timeline, 2, 20, (struct mapping){100, 200, 0, 3});
    apply(timeline, (struct tracking){TRACK_FORK, 15, 4, 4, 1, 1});
    const uint32_t later[] = {0, 2, 3, 1, 1};
    for (int pid = 1; pid <= 4; pid++) {
        assert_int_equal(frame_at(timeline, pid, 150, 15).binary, 1);
        assert_int_equal(frame_at(timeline, pid, 150, 25).binary, later[pid]);
    }
}

TEST(a_process_outlives_its_main_thread_and_is_then_forgotten)
{
    AUTO(timeline) *timeline = timeline_new();
    apply(timeline, (struct tracking){TRACK_EXEC, 1, 1, 1, .comm = "main"});
    apply(timeline, (struct tracking){TRACK_FORK, 2, 1, 5, 1, 1});
    apply(timeline, (struct tracking){TRACK_COMM, 3, 1, 5, .comm = "worker"});
    apply(timeline, (struct tracking){TRACK_EXIT, 4, 1, 1});
    timeline_forget(timeline, 10);
    struct thread_info thread = {1, 5};
    timeline_name_thread(timeline, &thread, 11);
    assert_string_equal(thread.comm, "worker");
    assert_string_equal(thread.process_name, "main");

    apply(timeline, (struct tracking){TRACK_EXIT, 12, 1, 5});
    timeline_forget(timeline, 13);
    assert_null(timeline_image(timeline, 1, 11));
    timeline_name_thread(timeline, &thread, 11);
    assert_string_equal(thread.comm, "");
}

RUN_TESTS(cmocka_unit_test(every_address_resolves_as_it_did_at_any_time),
          cmocka_unit_test(fork_exec_and_a_reused_pid_each_start_an_image),
          cmocka_unit_test(parent_and_child_change_their_mappings_apart),
          cmocka_unit_test(a_process_outlives_its_main_thread_and_is_then_forgotten))
