/* From an address to its inline chain, files and lines, by DWARF 2 to 5. It belongs to one thread.
 */
#pragma once

#include "binary/binary_set.h"
#include "model/symbol.h"

struct dwarf_reader;

/*
 * `*reader` is NULL if the file has no DWARF. The binary in the set leads to the files that it
 * refers to; `binaries` may be NULL.
 */
MUST_USE struct usp_error *dwarf_reader_new(struct elf_file *elf, struct binary_set *binaries,
                                            uint32_t binary, struct dwarf_reader **reader);
void dwarf_reader_free(struct dwarf_reader *reader);
DEFINE_AUTO(dwarf_reader, dwarf_reader_free)
size_t dwarf_reader_memory(const struct dwarf_reader *reader);

/*
 * Writes up to `*count` positions, innermost first, and sets `*count` to how many. Their strings
 * last as long as the reader. The last has no function unless `names_outermost`.
 */
MUST_USE struct usp_error *dwarf_reader_find(struct dwarf_reader *reader, uint64_t address,
                                             bool names_outermost,
                                             struct source_position *positions, uint32_t *count);
