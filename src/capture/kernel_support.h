/* Whether this kernel and this user can walk stacks with BPF. */
#pragma once

#include "base/error.h"

/* Loads nothing, so the programs may still be refused. */
MUST_USE struct usp_error *check_kernel_unwinding(void);

/* From uname's `release` and `version`: whether reading user memory in an interrupt can hang. */
bool kernel_may_lock_up(const char *release, const char *version);
