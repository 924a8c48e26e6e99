/* What the entries of x86-64 procedure linkage tables lead to. A zeroed table is ready for use. */
#pragma once

#include "symbols/symbol_index.h"

struct plt {
    bool is_loaded;
    struct elf_symbols *imports;
    VECTOR(struct plt_slot) slots;
    VECTOR(uint64_t) lazy_slots; /* the addresses in .rela.plt, in its order */
};

struct plt_entry {
    uint64_t start, end; /* equal if the address is in no such table */
    const char *target;  /* mangled; NULL for the stub that all entries share */
};

/* `symbols` names the targets that the file itself holds. */
MUST_USE struct usp_error *plt_find(struct plt *plt, const struct elf_file *file,
                                    struct symbol_index *symbols, uint64_t address,
                                    struct plt_entry *entry);
void plt_free(struct plt *plt);

/* The table that holds an address, or NULL. */
const Elf64_Shdr *plt_section_at(const struct elf_file *file, uint64_t address);
