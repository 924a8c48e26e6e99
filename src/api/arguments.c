#include "api/arguments.h"

#include <string.h>

/* No struct will ever be this large, so the size was never set. */
#define MAX_STRUCT_SIZE 4096

struct usp_error *read_sized(void *copy, size_t size, const void *given, const char *function)
{
    memset(copy, 0, size);
    if (!given)
        return NULL;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t) || given_size > MAX_STRUCT_SIZE || given_size % sizeof(size_t))
        return error_new(USP_ERROR_USAGE, "%s: set the struct's `size` to its sizeof, not %zu",
                         function, given_size);
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return error_new(USP_ERROR_UNSUPPORTED,
                             "%s: a field is set that libunspool %s does not know; upgrade it",
                             function, usp_version());
    memcpy(copy, given, MIN(size, given_size));
    return NULL;
}

struct usp_error *read_symbol_policy(enum usp_symbols symbols, enum symbol_policy *policy)
{
    static const enum symbol_policy policies[] = {SYMBOLS_ALL, SYMBOLS_KERNEL, SYMBOLS_NONE};
    if ((unsigned)symbols >= ARRAY_SIZE(policies))
        return error_new(USP_ERROR_USAGE, "%d is none of enum usp_symbols", symbols);
    *policy = policies[symbols];
    return NULL;
}
