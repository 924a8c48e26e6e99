/* Sends the inline chain and the lines of each offset. It belongs to one thread. */
#pragma once

#include "symbols/code_cache.h"
#include "symbols/sent_symbols.h"

struct source_namer {
    struct binary_set *binaries;
    struct code_cache cache;
    struct sent_symbols sent;
};

void source_namer_init(struct source_namer *namer, struct binary_set *binaries,
                       struct symbol_sink sink);
void source_namer_free(struct source_namer *namer);

/*
 * `image` describes the kernel, and is NULL for other binaries. This is also where downloads are
 * waited for, so it sends the functions that only a downloaded file names.
 */
MUST_USE struct usp_error *source_namer_name(struct source_namer *namer,
                                             const struct binary_info *binary,
                                             const struct code_files *image,
                                             const uint64_t *offsets, size_t count);
