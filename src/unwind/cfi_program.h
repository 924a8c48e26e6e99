/* Runs the instructions of CFI entries, which gives their rows. */
#pragma once

#include "unwind/cfi_section.h"
#include "unwind/rows.h"

void cfi_compile(const struct cfi_section *section, struct table_builder *builder, row_list *rows);
