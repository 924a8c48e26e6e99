/* Sends the function that holds each offset of a file or the kernel. It belongs to one thread. */
#pragma once

#include "symbols/code_cache.h"
#include "symbols/kernel_names.h"
#include "symbols/sent_symbols.h"

struct function_namer {
    struct binary_set *binaries;
    struct kernel_names *kernel;
    struct code_cache cache;
    struct sent_symbols sent;
};

void function_namer_init(struct function_namer *namer, struct binary_set *binaries,
                         struct kernel_names *kernel, struct symbol_sink sink);
void function_namer_free(struct function_namer *namer);

/* With a `withheld` provenance it sends only the functions' extents. Offsets are in rising order.
 */
MUST_USE struct usp_error *function_namer_name(struct function_namer *namer,
                                               const struct binary_info *binary,
                                               const char *withheld, const uint64_t *offsets,
                                               size_t count);
