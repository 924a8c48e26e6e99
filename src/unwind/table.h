/* One binary's rules, by file offset. rule.h has the layout. */
#pragma once

#include "binary/elf_file.h"
#include "unwind/rule.h"

#define MAX_TABLE_WORDS (1U << 26)

/* One allocation, released with free(). */
struct unwind_table {
    struct table_header header;
    uint32_t rest[];
};

/* How compiling gets at a separate debug file, which it does only if the code has gaps. */
struct debug_file_source {
    struct usp_error *(*open)(void *context, struct elf_file **file); /* may leave it NULL */
    void *context;
};

/*
 * Compiles, or takes a large table from the user's cache folder. Damage in the file becomes rows
 * that stop the walk, not an error. `debug.open` may be NULL.
 */
MUST_USE struct usp_error *unwind_table_build(struct elf_file *file, struct debug_file_source debug,
                                              struct unwind_table **table);

static inline uint32_t unwind_table_word(const struct unwind_table *table, uint32_t index)
{
    return index < table->header.word_count ? ((const uint32_t *)table)[index] : 0;
}

/* The rule for a file offset, found as the stepper finds it. */
struct rule unwind_table_find(const struct unwind_table *table, uint64_t offset);
