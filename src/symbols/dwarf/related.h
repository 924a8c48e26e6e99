/* The other files that a binary's DWARF refers to: what dwz shared, and split units. */
#pragma once

#include "binary/binary_set.h"
#include "symbols/dwarf/unit.h"

/* Zeroed but for the first two to start. With no set, nothing is found. */
struct related_files {
    struct binary_set *binaries;
    uint32_t binary;
    struct dwarf_file *package; /* the .dwp */
    bool has_sought_package;
    bool has_told_of_missing;
};

void related_files_free(struct related_files *related);

/* Sets the file's `supplement`, if it has one. */
MUST_USE struct usp_error *related_open_supplement(struct related_files *related,
                                                   struct dwarf_file *file);
/*
 * The unit that a skeleton stands for, or NULL. It is in the package, or else in `*own_file`,
 * which the caller frees.
 */
MUST_USE struct usp_error *related_open_split(struct related_files *related,
                                              const struct unit *skeleton,
                                              struct dwarf_file **own_file,
                                              const struct unit **unit);
