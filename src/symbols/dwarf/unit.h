/* One compilation unit, and what its entries' values refer to. */
#pragma once

#include "symbols/dwarf/entry.h"
#include "symbols/dwarf/spans.h"

struct unit {
    struct dwarf_file *file;
    uint64_t start, first_entry, end; /* in .debug_info */
    struct dwarf_format format;
    const struct abbreviations *abbreviations;
    struct entry root;
    uint64_t dwo_id;
    uint64_t base_address, str_offsets_base, addr_base, rnglists_base;
    /* For a split unit: its stand-in in the binary, and its part of a package's range lists. */
    const struct unit *skeleton;
    uint64_t rnglists_start;
};

/* Where a unit's parts start; all but `info` are 0 except in a .dwp package. */
struct unit_place {
    uint64_t info, abbrev, str_offsets, rnglists;
};

/* `*unit` lasts as long as the file, and is NULL if it is malformed. `skeleton` may be NULL. */
MUST_USE struct usp_error *unit_open(struct dwarf_file *file, struct unit_place place,
                                     const struct unit *skeleton, const struct unit **unit);

/* NULL if `value` is, or if it is no string. It lasts as long as the file. */
const char *unit_string(const struct unit *unit, const struct dwarf_value *value);
/* Adds the addresses of an entry's code to `spans`. */
MUST_USE struct usp_error *unit_add_ranges(const struct unit *unit, const struct entry *entry,
                                           uint64_t number, span_list *spans);
/* The symbol, or else the plain name, of the function whose entry is at `offset`; or NULL. */
MUST_USE struct usp_error *unit_function_name(const struct unit *unit, uint64_t offset,
                                              const char **name);
