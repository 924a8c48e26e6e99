/* Tables against a plain array of rules, and their cache, in the current folder. */
#include <glob.h>
#include <limits.h>

#include "support/unit.h"
#include "unwind/rows.h"
#include "unwind/table_cache.h"

#define SPAN (5 << TABLE_PAGE_BITS)

/* Rows are as dense as one a byte, or so sparse that pages have none. */
static void add_random_layer(struct table_builder *builder, row_list *rows, uint64_t first,
                             int32_t *operands, uint64_t *seed)
{
    row_list layer = {0};
    uint64_t longest = 1ULL << random_below(seed, 15), at = random_below(seed, SPAN / 2);
    while (at < SPAN) {
        int32_t operand = (int32_t)random_below(seed, 4) * (int32_t)random_below(seed, 100);
        rows_set(builder, &layer, first + at,
                 operand ? number_rule(builder, (struct rule){operand, RULE_SIMPLE}) : NO_RULE);
        for (uint64_t left = 1 + random_below(seed, longest); left && at < SPAN; left--, at++)
            operands[at] = operand ? operand : operands[at];
    }
    rows_set(builder, &layer, first + SPAN, NO_RULE);
    rows_cover(builder, rows, &layer);
    vector_free(&layer);
}

TEST(a_table_gives_each_byte_the_rule_of_its_top_layer)
{
    for (uint64_t trial = 0; trial < 100; trial++) {
        uint64_t seed = trial, first = 1 + random_below(&seed, 1ULL << random_below(&seed, 32));
        int32_t operands[SPAN] = {0};
        CLEANUP(table_builder_free) struct table_builder builder = {0};
        CLEANUP(vector_free) row_list rows = {0};
        for (uint64_t layers = random_below(&seed, 4); layers; layers--)
            add_random_layer(&builder, &rows, first, operands, &seed);
        AUTO_FREE struct unwind_table *table = NULL;
        assert_ok(table_finish(&builder, &rows, &table));
        for (uint64_t at = 0; at < SPAN; at++)
            assert_int_equal(unwind_table_find(table, first + at).operand, operands[at]);
        assert_int_equal(unwind_table_find(table, first - 1).kind, RULE_NONE);
        assert_int_equal(unwind_table_find(table, first + SPAN).kind, RULE_NONE);
        assert_int_equal(unwind_table_find(table, first + (1ULL << 32)).kind, RULE_NONE);
    }
}

static const struct table_key key = {1, 2};
static char folder[PATH_MAX], entry[PATH_MAX];

static bool is_cached(const struct table_key *wanted)
{
    AUTO_FREE struct unwind_table *table = table_cache_load(wanted);
    if (table)
        assert_int_equal(unwind_table_find(table, 100).operand, 48);
    return table != NULL;
}

static void store_in_new_cache(void)
{
    char name[] = "cache-XXXXXX";
    require(mkdtemp(name));
    AUTO_FREE char *home = realpath(name, NULL);
    require(home);
    setenv("XDG_CACHE_HOME", home, true);
    CLEANUP(table_builder_free) struct table_builder builder = {0};
    CLEANUP(vector_free) row_list rows = {0};
    rows_set(&builder, &rows, 100, number_rule(&builder, (struct rule){48, RULE_SIMPLE}));
    rows_set(&builder, &rows, 200, NO_RULE);
    AUTO_FREE struct unwind_table *table = NULL;
    assert_ok(table_finish(&builder, &rows, &table));
    table_cache_store(&key, table);

    glob_t found;
    snprintf(folder, sizeof(folder), "%s/unspool", home);
    snprintf(entry, sizeof(entry), "%s/unspool/*", home);
    require(!glob(entry, 0, NULL, &found) && found.gl_pathc == 1);
    snprintf(entry, sizeof(entry), "%s", found.gl_pathv[0]);
    globfree(&found);
    assert_true(is_cached(&key));
}

TEST(an_entry_with_any_byte_changed_or_missing_is_refused)
{
    store_in_new_cache();
    assert_false(is_cached(&(struct table_key){1, 3}));
    FILE *file = fopen(entry, "r+");
    require(file);
    int fd = fileno(file);
    off_t size = 0;
    for (uint8_t byte; pread(fd, &byte, 1, size) == 1; size++) {
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 1}, 1, size), 1);
        assert_false(is_cached(&key));
        assert_int_equal(pwrite(fd, &byte, 1, size), 1);
    }
    assert_true(is_cached(&key));
    while (size--) {
        assert_int_equal(ftruncate(fd, size), 0);
        assert_false(is_cached(&key));
    }
    fclose(file);
}

TEST(what_another_user_could_have_written_is_refused)
{
    store_in_new_cache();
    const char *paths[] = {folder, entry};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        require(!chmod(paths[i], 0720));
        assert_false(is_cached(&key));
        require(!chmod(paths[i], 0702));
        assert_false(is_cached(&key));
        require(!chmod(paths[i], 0700));
        /* Only root can give a file away. */
        if (!chown(paths[i], geteuid() + 1, -1)) {
            assert_false(is_cached(&key));
            require(!chown(paths[i], geteuid(), -1));
        }
        assert_true(is_cached(&key));
    }
}

TEST(an_entry_that_is_no_regular_file_is_refused)
{
    store_in_new_cache();
    AUTO_FREE char *moved = NULL;
    require(asprintf(&moved, "%s/moved", folder) > 0);
    require(!rename(entry, moved) && !symlink(moved, entry));
    assert_false(is_cached(&key));
    require(!unlink(entry) && !mkfifo(entry, 0600));
    assert_false(is_cached(&key));
}

RUN_TESTS(cmocka_unit_test(a_table_gives_each_byte_the_rule_of_its_top_layer),
          cmocka_unit_test(an_entry_with_any_byte_changed_or_missing_is_refused),
          cmocka_unit_test(what_another_user_could_have_written_is_refused),
          cmocka_unit_test(an_entry_that_is_no_regular_file_is_refused))
