/*
 * Derives rules for code without CFI by following its control flow and what it does to the stack.
 * Code gets rules only if every path through it agrees on where the return address is.
 */
#pragma once

#include "unwind/code_gaps.h"

/* Fills `layer`. `known` has the rules of the code around the gaps. */
MUST_USE struct usp_error *trace_gaps(const struct elf_file *file, struct code_gaps *gaps,
                                      const row_list *known, struct table_builder *builder,
                                      row_list *layer);
