/* Which function holds an offset of one binary. It belongs to one thread. */
#pragma once

#include "model/symbol.h"
#include "symbols/code_files.h"

struct function_table;

/* Without names it gives only the ranges that CFI tells. The files outlive the table. */
MUST_USE struct usp_error *function_table_new(const struct code_files *files, bool with_names,
                                              struct function_table **table);
void function_table_free(struct function_table *table);
DEFINE_AUTO(function_table, function_table_free)

/* Fills in the start, the size (0 if nothing is known) and the name, which lasts one call. */
MUST_USE struct usp_error *function_table_find(struct function_table *table, uint64_t offset,
                                               struct function_symbol *function);
/* Where its names come from, or why it has none. */
const char *function_table_provenance(struct function_table *table);
size_t function_table_memory(const struct function_table *table);
