/* The symbol tables of one binary and its debug files, by address. A zeroed index is empty. */
#pragma once

#include "base/vector.h"
#include "binary/elf_symbols.h"

#define MAX_SYMBOL_TABLES 4

struct symbol_index {
    struct elf_symbols *tables[MAX_SYMBOL_TABLES];
    unsigned table_count;
    VECTOR(struct indexed_symbol) symbols;
    struct buffer chosen_name;
};

/* A stretch of code within which no other symbol starts. */
struct symbol_match {
    uint64_t start, end;
    const char *name; /* mangled; valid until the next look-up */
    bool is_unsized;  /* the end is a guess */
    bool is_dynamic;
};

/* Adds the file's SHT_SYMTAB or SHT_DYNSYM, if it has one. The file outlives the index. */
MUST_USE struct usp_error *symbol_index_add(struct symbol_index *index, const struct elf_file *file,
                                            uint32_t type, bool *added);
/* Call it after the last addition. */
MUST_USE struct usp_error *symbol_index_sort(struct symbol_index *index);
void symbol_index_free(struct symbol_index *index);
size_t symbol_index_memory(const struct symbol_index *index);

/* Of several names for one address, gives the one that a person would know. */
bool symbol_index_find(struct symbol_index *index, uint64_t address, struct symbol_match *match);
/* The same, but an IFUNC's name beats that of its resolver. */
bool symbol_index_find_ifunc(struct symbol_index *index, uint64_t resolver,
                             struct symbol_match *match);

/* Lower for the better known of two aliases, as far as their spelling tells. */
uint64_t name_obscurity(const char *name);
