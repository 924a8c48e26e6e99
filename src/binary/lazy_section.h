/*
 * A part of an ELF file that is read, or inflated, only as far as it is looked at. What it returns
 * stays valid until it is freed. It belongs to one thread, and the file must outlive it. A NULL
 * section reads as an empty one.
 */
#pragma once

#include "binary/elf_file.h"

/* Longer strings are taken to be malformed. */
#define MAX_STRING_SIZE (1 << 20)

struct lazy_section;

/* `*lazy` is NULL if `section` is. */
MUST_USE struct usp_error *lazy_section_open(const struct elf_file *file, const Elf64_Shdr *section,
                                             struct lazy_section **lazy);
MUST_USE struct usp_error *lazy_section_open_range(const struct elf_file *file, uint64_t offset,
                                                   uint64_t size, struct lazy_section **lazy);
void lazy_section_free(struct lazy_section *lazy);
DEFINE_AUTO(lazy_section, lazy_section_free)

uint64_t lazy_section_size(const struct lazy_section *lazy);
/* The bytes that have been brought in. */
size_t lazy_section_memory(const struct lazy_section *lazy);

/* Over `size` bytes, or fewer if the section ends. It has failed already if they cannot be read. */
struct cursor lazy_section_at(struct lazy_section *lazy, uint64_t offset, uint64_t size);
/* NULL if there is no well-formed string there. */
const char *lazy_section_string(struct lazy_section *lazy, uint64_t offset);
