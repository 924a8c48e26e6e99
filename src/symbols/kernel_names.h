/*
 * Names for the recorded kernel's addresses, from whichever source is known to describe that
 * kernel. It belongs to one thread, except where noted.
 */
#pragma once

#include <stdatomic.h>

#include "symbols/code_files.h"
#include "symbols/symbolizer.h"

struct kernel_names;

/*
 * Fails if a file that the options name cannot be used; free `*names` even then. Long reads end
 * once `stop` is set.
 */
MUST_USE struct usp_error *kernel_names_new(const struct symbolizer_options *options,
                                            struct binary_set *binaries, const atomic_bool *stop,
                                            struct kernel_names **names);
void kernel_names_free(struct kernel_names *names);

/* From any thread. It replaces whatever was at its addresses. */
MUST_USE struct usp_error *kernel_names_add(struct kernel_names *names, uint64_t address,
                                            uint64_t size, const char *name);

/* Reads a live kernel's symbols before they are needed. */
MUST_USE struct usp_error *kernel_names_prefetch(struct kernel_names *names);
/* Call it before each run of look-ups. */
MUST_USE struct usp_error *kernel_names_prepare(struct kernel_names *names,
                                                const struct binary_info *kernel);
/* The size is 0 if nothing is known. The strings last one call. */
MUST_USE struct usp_error *kernel_names_find(struct kernel_names *names, uint64_t address,
                                             struct function_symbol *function);
const char *kernel_names_provenance(struct kernel_names *names);
/* The image in use, or NULL. Once prepared this never changes, and any thread may ask. */
const struct code_files *kernel_names_image(const struct kernel_names *names);
