/* Compiled tables in $XDG_CACHE_HOME/unspool. Whatever goes wrong only means compiling again. */
#pragma once

#include "unwind/table.h"

struct table_key {
    uint64_t high, low;
};

/* Covers the CFI itself as well as the build ID, which may be missing or made up. */
struct table_key table_key_of(const struct elf_file *file, struct bytes cfi, bool has_debug_file);
/* NULL if there is no sound entry that only this user could have written. */
struct unwind_table *table_cache_load(const struct table_key *key);
void table_cache_store(const struct table_key *key, const struct unwind_table *table);
