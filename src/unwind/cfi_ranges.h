/* The extents of a file's functions, as far as its CFI tells them; for code without symbols. */
#pragma once

#include "binary/elf_file.h"

struct cfi_ranges;

MUST_USE struct usp_error *cfi_ranges_read(const struct elf_file *file, struct cfi_ranges **ranges);
void cfi_ranges_free(struct cfi_ranges *ranges);
DEFINE_AUTO(cfi_ranges, cfi_ranges_free)

/* The range that holds a file offset, in file offsets; false if none does. */
bool cfi_ranges_find(const struct cfi_ranges *ranges, uint64_t offset, uint64_t *start,
                     uint64_t *size);
