/* Debugging information entries, as far as names, ranges and lines need them. */
#pragma once

#include "symbols/dwarf/file.h"

/* The attributes that matter. GNU's forerunners count as their DWARF 5 successors. */
enum attribute {
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_ORIGIN,
    AT_SPECIFICATION,
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_STMT_LIST,
    AT_COMP_DIR,
    AT_STR_OFFSETS_BASE,
    AT_ADDR_BASE,
    AT_RNGLISTS_BASE,
    AT_GNU_RANGES_BASE,
    AT_DWO_NAME,
    AT_DWO_ID,
    AT_OTHER
};

struct abbreviation {
    uint64_t code;
    uint32_t tag;
    bool has_children;
    bool has_code;      /* AT_LOW_PC or AT_RANGES */
    int32_t fixed_size; /* of all its values, or -1 */
    uint32_t count;
    const struct attribute_spec *specs;
};

struct abbreviations {
    struct dwarf_format format;
    size_t count;
    struct abbreviation items[]; /* by rising code */
};

struct entry {
    uint32_t present; /* a bit for each attribute; other values are not set */
    struct dwarf_value values[AT_OTHER + 1];
};

/* `*table` lasts as long as the file, and is NULL if it is malformed. */
MUST_USE struct usp_error *abbreviations_read(struct dwarf_file *file, uint64_t offset,
                                              const struct dwarf_format *format,
                                              const struct abbreviations **table);

/* Reads an entry's code. NULL at the end of a list of children, or with the cursor failed. */
const struct abbreviation *entry_begin(struct cursor *in, const struct abbreviations *table);
/* One of these two follows. */
void entry_read(struct cursor *in, const struct abbreviations *table,
                const struct abbreviation *kind, struct entry *entry);
void entry_skip(struct cursor *in, const struct abbreviations *table,
                const struct abbreviation *kind);

/* NULL if the entry lacks it. */
static inline const struct dwarf_value *entry_get(const struct entry *entry, enum attribute which)
{
    return entry->present >> which & 1 ? &entry->values[which] : NULL;
}

static inline uint64_t entry_number(const struct entry *entry, enum attribute which,
                                    uint64_t fallback)
{
    const struct dwarf_value *value = entry_get(entry, which);
    return value && value->form != DW_FORM_string ? value->number : fallback;
}
