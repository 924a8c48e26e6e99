/*
 * The DWARF sections of one ELF file and the units in them, read only as far as they are needed.
 * libdw would map the file, inflate whole sections and refuse zstd. Malformed data reads as
 * missing data, so errors here mean a lack of memory. It all belongs to one thread.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"
#include "binary/lazy_section.h"
#include "symbols/dwarf/form.h"

/* How much to bring in first of something whose size only shows once it has been parsed. */
#define FIRST_WINDOW 4096

enum dwarf_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_ARANGES,
    DEBUG_CU_INDEX,
    DWARF_SECTION_COUNT
};

struct dwarf_file {
    struct elf_file *elf;
    struct lazy_section *sections[DWARF_SECTION_COUNT];
    struct dwarf_file *supplement; /* what dwz moved out of it, or NULL; freed with it */
    struct arena storage;
    struct map units, abbreviations; /* by offset */
    VECTOR(uint64_t) unit_ends;      /* of the first so many units */
    uint64_t budget;
};

/* `is_split` chooses the .dwo sections. `*file` is NULL if there is no DWARF. */
MUST_USE struct usp_error *dwarf_file_open(struct elf_file *elf, bool is_split,
                                           struct dwarf_file **file);
void dwarf_file_free(struct dwarf_file *file);
DEFINE_AUTO(dwarf_file, dwarf_file_free)
size_t dwarf_file_memory(const struct dwarf_file *file);

/*
 * Counts bytes parsed; false once they are many times the file's. Without it, a crafted file whose
 * entries all point at one long list would take quadratic time and memory.
 */
static inline bool dwarf_file_spend(struct dwarf_file *file, uint64_t bytes)
{
    file->budget -= MIN(bytes, file->budget);
    return file->budget;
}

/* Where the unit or table at `offset` ends; 0 if there is none. */
uint64_t dwarf_table_end(struct lazy_section *section, uint64_t offset);
/* The start of the unit that holds `offset`, or UINT64_MAX. */
MUST_USE struct usp_error *dwarf_file_find_unit(struct dwarf_file *file, uint64_t offset,
                                                uint64_t *start);
