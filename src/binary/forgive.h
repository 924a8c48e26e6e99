#pragma once

#include "base/error.h"

/* A bad binary costs its own names and nothing else, so only a lack of memory is passed on. */
MUST_USE static inline struct usp_error *forgive(struct usp_error *error)
{
    if (usp_error_code(error) == USP_ERROR_MEMORY)
        return error;
    usp_error_free(error);
    return NULL;
}
