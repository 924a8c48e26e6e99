/* The symbols of an ELF file that name code. */
#pragma once

#include "binary/elf_file.h"

struct elf_symbol {
    const char *name; /* mangled, and without a version; valid during the visit */
    uint64_t address, size;
    uint8_t type;        /* STT_FUNC, STT_GNU_IFUNC, or STT_NOTYPE for an assembler's label */
    uint8_t binding;     /* STB_* */
    bool is_dynamic;     /* from .dynsym */
    bool is_old_version; /* name@VERSION, as opposed to name@@VERSION or no version */
};

typedef struct usp_error *elf_symbol_visitor(void *context, const struct elf_symbol *symbol);

/*
 * Visits .dynsym, then .symtab, so a symbol may come twice. In a file without section headers,
 * the dynamic segment leads to the former. Stops at the visitor's first error.
 */
MUST_USE struct usp_error *elf_visit_functions(const struct elf_file *file,
                                               elf_symbol_visitor *visit, void *context);
