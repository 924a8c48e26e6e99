/* The functions of one unit and the calls inlined into them. A zeroed table is empty. */
#pragma once

#include "symbols/dwarf/unit.h"

#define NO_SCOPE UINT32_MAX

struct scope {
    uint64_t entry;  /* its offset */
    uint32_t caller; /* NO_SCOPE for a function that is not inlined */
    uint32_t call_file, call_line;
    /* Such a function's ranges, followed by those of everything within it. */
    uint32_t first_range, ranges_end;
    const char *name; /* for the table's user to fill in */
};

struct scope_table {
    VECTOR(struct scope) scopes; /* callers come first */
    span_list ranges;            /* in the order of their scopes */
    span_list functions;
};

MUST_USE struct usp_error *scope_table_read(struct scope_table *table, const struct unit *unit);
void scope_table_free(struct scope_table *table);
size_t scope_table_memory(const struct scope_table *table);

/* The innermost one that holds the address, or NO_SCOPE. */
uint32_t scope_table_find(const struct scope_table *table, uint64_t address);
