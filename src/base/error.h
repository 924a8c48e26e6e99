/* One convention: a function that can fail returns NULL or an error that its caller owns. */
#pragma once

#include "base/cleanup.h"
#include "base/macros.h"
#include "unspool.h"

#define RETURNS_ERROR MUST_USE __attribute__((returns_nonnull))

/* Messages start in lower case and name the cause, then the cure: "no process 12; check ps". */
RETURNS_ERROR struct usp_error *error_new(enum usp_code code, const char *format, ...)
    PRINTF_LIKE(2, 3);
/* Appends ": " and the text for `number`, an errno value, which also chooses the code. */
RETURNS_ERROR struct usp_error *error_system(int number, const char *format, ...) PRINTF_LIKE(2, 3);
/* Allocates nothing. */
RETURNS_ERROR struct usp_error *error_memory(void);
/* Consumes `cause` and returns it with "context: " in front. */
RETURNS_ERROR struct usp_error *error_wrap(struct usp_error *cause, const char *format, ...)
    PRINTF_LIKE(2, 3);
RETURNS_ERROR struct usp_error *error_copy(const struct usp_error *error);
/* The errno value behind an error from error_system, else 0. */
int error_number(const struct usp_error *error);
/* Stores `error` in `*first` unless one is there already, in which case it is freed. */
void error_keep_first(struct usp_error **first, struct usp_error *error);
/* Frees an error whose text is of no interest, and says whether there was one. */
bool error_discard(struct usp_error *error);

#if defined(__clang_analyzer__) && !defined(DEFINING_ERRORS)
/* The analyser ignores returns_nonnull, and would follow paths on which a failure succeeds. */
static inline struct usp_error *never_null(struct usp_error *error)
{
    if (!error)
        __builtin_unreachable();
    return error;
}
#define error_new(...) never_null(error_new(__VA_ARGS__))
#define error_system(...) never_null(error_system(__VA_ARGS__))
#define error_memory() never_null(error_memory())
#define error_wrap(...) never_null(error_wrap(__VA_ARGS__))
#endif

DEFINE_AUTO(usp_error, usp_error_free)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct usp_error *tried_ = (call);                                                         \
        if (UNLIKELY(tried_))                                                                      \
            return tried_;                                                                         \
    } while (0)

/* For calls that report a failed allocation as NULL or false. */
#define TRY_ALLOC(result)                                                                          \
    do {                                                                                           \
        if (UNLIKELY(!(result)))                                                                   \
            return error_memory();                                                                 \
    } while (0)
