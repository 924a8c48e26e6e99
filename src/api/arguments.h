/* Checks what callers of the public interface pass. */
#pragma once

#include "base/error.h"
#include "base/observer.h"
#include "symbols/policy.h"

/* Copies a struct that starts with its size, be that of an older or a newer header, or NULL. */
#define READ_SIZED(copy, given) read_sized(&(copy), sizeof(copy), 1 ? (given) : &(copy), __func__)
MUST_USE struct usp_error *read_sized(void *copy, size_t size, const void *given,
                                      const char *function);

#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return error_new(USP_ERROR_USAGE, "%s: %s is NULL", __func__, #pointer);               \
    } while (0)

MUST_USE struct usp_error *read_symbol_policy(enum usp_symbols symbols, enum symbol_policy *policy);

static inline struct observer observer_for(usp_notice_function *notice, void *context)
{
    return (struct observer){.notice = notice, .context = context};
}
