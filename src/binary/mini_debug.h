#pragma once

#include "binary/elf_file.h"

/* The ELF file with a symbol table that .gnu_debugdata holds; `*inner` is NULL if there is none. */
MUST_USE struct usp_error *mini_debug_open(const struct elf_file *file, struct elf_file **inner);
