/* What every cmocka test starts with. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* Both consume the error. `words` must occur in its message. */
#define assert_ok(call) check_outcome((call), USP_OK, "", __FILE__, __LINE__)
#define assert_error(call, code, words) check_outcome((call), (code), (words), __FILE__, __LINE__)

/* As assert_true, but the static analyser knows that nothing runs after a failure. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

void check_outcome(struct usp_error *error, enum usp_code code, const char *words, const char *file,
                   int line);

/* The same sequence for the same seed, everywhere. */
uint64_t random_next(uint64_t *seed);
uint64_t random_below(uint64_t *seed, uint64_t limit);
