/* The program or library that a probe's PATH names. */
#pragma once

#include "binary/elf_file.h"

struct probed_file {
    char *path; /* absolute, with no links */
    struct elf_file *elf;
};

/*
 * `text` is PATH or PATH:REST, and `*rest` is "" for the former. A PATH with no slash that is not
 * in the current folder is looked for among the commands and then the libraries.
 */
MUST_USE struct usp_error *probed_file_open(struct probed_file *file, const char *text,
                                            const char **rest);
void probed_file_close(struct probed_file *file);
