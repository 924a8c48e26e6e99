/* What tells the running kernel from others. */
#pragma once

#include "model/binary_info.h"

#define OWN_KALLSYMS "/proc/kallsyms"

/* Its size is 0 if it is not known. */
struct build_id own_kernel_build_id(void);
/* The address of _text in this boot; 0 if that is hidden. */
uint64_t own_kernel_text(void);
