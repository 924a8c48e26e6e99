/* Faults in an input that reading goes on after. A zeroed one holds none. */
#pragma once

#include "base/error.h"

struct faults {
    uint64_t count;
    char first[200]; /* what and where */
};

void faults_add(struct faults *faults, const char *format, ...) PRINTF_LIKE(2, 3);
/* USP_ERROR_DAMAGED, or NULL if there was none. */
MUST_USE struct usp_error *faults_error(const struct faults *faults, const char *name);
/* Turns USP_ERROR_DAMAGED into an entry; returns any other error. */
MUST_USE struct usp_error *faults_absorb(struct faults *faults, struct usp_error *error,
                                         uint64_t offset);
