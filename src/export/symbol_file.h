/* ELF files that hold function symbols and a build ID, and no code. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"
#include "model/binary_info.h"

/* Near the start of every file of a bundle, so that no other file is ever replaced. */
#define BUNDLE_MARK "unspool"

struct file_symbol {
    uint64_t start, size;
    const char *name;
    uint64_t earliest; /* where its function starts */
};

/* Sorted by `start`. */
typedef VECTOR(struct file_symbol) symbol_list;

/* A symbol's start is a file offset, or for the kernel an address. `out` must be empty. */
void symbol_file_put(struct buffer *out, const symbol_list *symbols,
                     const struct build_id *build_id, bool is_kernel);
