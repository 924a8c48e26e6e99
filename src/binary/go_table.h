/*
 * The function table that Go 1.18 and later keep for their own tracebacks (.gopclntab), which
 * stripping leaves in place. It belongs to one thread, and the file must outlive it. Addresses are
 * the file's own, and strings last as long as the table.
 */
#pragma once

#include "binary/elf_file.h"
#include "model/symbol.h"

struct go_table;

/* `*table` is NULL if the file has none, or one of a version that is not known. */
MUST_USE struct usp_error *go_table_open(const struct elf_file *file, struct go_table **table);
void go_table_free(struct go_table *table);
DEFINE_AUTO(go_table, go_table_free)

enum go_function_flag {
    GO_TOP_FRAME = 1, /* a stack ends here */
    GO_WRITES_SP = 2, /* it switches stacks, which its table of frame sizes cannot express */
    GO_ASSEMBLY = 4,
};

struct go_function {
    uint64_t start, end; /* the end is the next function's start */
    const char *name;
    uint8_t flags;
    /* For go_values_start. */
    uint32_t frame_sizes; /* "pcsp": how far the stack pointer is below its value at entry */
    uint32_t files, lines, inline_indexes;
    uint32_t first_file;  /* of its package, in the list of files */
    uint32_t inline_tree; /* UINT32_MAX if it has none */
};

uint32_t go_table_count(const struct go_table *table);
/* By rising address; false for a malformed one. */
bool go_table_function(struct go_table *table, uint32_t index, struct go_function *function);
bool go_table_find(struct go_table *table, uint64_t address, struct go_function *function);
size_t go_table_memory(const struct go_table *table);

/* Steps through one of a function's tables: `value` holds from `start` up to `end`. */
struct go_values {
    uint64_t start, end;
    int32_t value;
    struct go_table *table;
    uint64_t position, limit;
    bool has_begun;
};

struct go_values go_values_start(struct go_table *table, const struct go_function *function,
                                 uint32_t which);
/* Call it before the first use too; false at the end. */
bool go_values_next(struct go_values *values);

/* Writes the inline chain, innermost first, and gives its length. */
uint32_t go_table_positions(struct go_table *table, uint64_t address,
                            struct source_position *positions, uint32_t capacity);
