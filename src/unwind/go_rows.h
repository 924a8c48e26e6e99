/* Rules for Go's code, from the table that its runtime keeps even in a stripped file. */
#pragma once

#include "unwind/rows.h"

/* Leaves `layer` empty if the file holds no Go. */
MUST_USE struct usp_error *add_go_rows(const struct elf_file *file, struct table_builder *builder,
                                       row_list *layer);
