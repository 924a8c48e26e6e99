/* One unit's table of files and lines. A zeroed table is empty. */
#pragma once

#include "base/intern.h"
#include "symbols/dwarf/unit.h"

struct line_table {
    const char *unit_folder;
    VECTOR(const char *) folders;
    VECTOR(struct line_file) files;
    VECTOR(struct line_row) rows;
    span_list sequences; /* each with its first row and, from bit 32, its count of rows */
};

/* The unit's file outlives the table. */
MUST_USE struct usp_error *line_table_read(struct line_table *table, const struct unit *unit);
void line_table_free(struct line_table *table);
size_t line_table_memory(const struct line_table *table);

bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
                     uint32_t *line);
/* The whole path, kept in `texts`; NULL for a number that the table lacks. */
MUST_USE struct usp_error *line_table_path(struct line_table *table, uint32_t file,
                                           struct intern_table *texts, const char **path);
