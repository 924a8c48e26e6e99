/* The symbols of an ELF file that name code. */
#pragma once

#include "binary/elf_file.h"

struct elf_symbol {
    const char *name; /* mangled, and without a version; valid during the visit */
    uint64_t address, size;
    uint64_t section_end; /* the address after its section, or UINT64_MAX */
    uint8_t type;         /* STT_FUNC, STT_GNU_IFUNC, or STT_NOTYPE for an assembler's label */
    uint8_t binding;      /* STB_* */
    bool is_dynamic;      /* from .dynsym */
    bool is_old_version;  /* name@VERSION, as opposed to name@@VERSION or no version */
};

typedef struct usp_error *elf_symbol_visitor(void *context, const struct elf_symbol *symbol);

/*
 * Visits .dynsym, then .symtab, so a symbol may come twice. In a file without section headers,
 * the dynamic segment leads to the former. Stops at the visitor's first error.
 */
MUST_USE struct usp_error *elf_visit_functions(const struct elf_file *file,
                                               elf_symbol_visitor *visit, void *context);

/* One table, for those who want only a few of its names. It belongs to one thread. */
struct elf_symbols;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. `*symbols` is NULL if the file has no such table. */
MUST_USE struct usp_error *elf_symbols_open(const struct elf_file *file, uint32_t type,
                                            struct elf_symbols **symbols);
void elf_symbols_free(struct elf_symbols *symbols);
DEFINE_AUTO(elf_symbols, elf_symbols_free)

uint32_t elf_symbols_count(const struct elf_symbols *symbols);
/* Fills in all but the name and the version; false unless the symbol names code in this file. */
bool elf_symbols_get(struct elf_symbols *symbols, uint32_t index, struct elf_symbol *symbol);
/* Fills in those two, for any symbol. The name is "" if it is malformed, and lasts one call. */
void elf_symbols_get_name(struct elf_symbols *symbols, uint32_t index, struct elf_symbol *symbol);
size_t elf_symbols_memory(const struct elf_symbols *symbols);
