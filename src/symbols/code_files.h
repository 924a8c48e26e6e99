/* The files that describe one binary's code, and the way between its offsets and addresses. */
#pragma once

#include "binary/binary_set.h"

struct code_files {
    struct elf_file *binary, *debug; /* either may be NULL */
    int64_t address_delta;           /* serves where the binary is missing */
    struct usp_error *absence;       /* why `binary` is NULL */
};

/* Missing files are no error. */
MUST_USE struct usp_error *code_files_open(struct binary_set *set, uint32_t id, bool with_debug,
                                           struct code_files *files);
/* Takes over `debug`, which may be NULL. */
void code_files_set_debug(struct code_files *files, struct elf_file *debug);
void code_files_close(struct code_files *files);

bool code_files_address_of(const struct code_files *files, uint64_t offset, uint64_t *address);
