/*
 * An open ELF file. It is read and never mapped, so a file that shrinks harms nothing. Any thread
 * may call these functions.
 */
#pragma once

#include <elf.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "binary/file_version.h"
#include "model/binary_info.h"

struct elf_file;

/* Takes over `fd`, also on failure. `name` is for messages. */
MUST_USE struct usp_error *elf_file_from_fd(int fd, const char *name, struct elf_file **file);
/* Refuses anything but a regular file, without blocking. */
MUST_USE struct usp_error *elf_file_open(const char *path, struct elf_file **file);
/* Copies the image. */
MUST_USE struct usp_error *elf_file_from_memory(struct bytes image, const char *name,
                                                struct elf_file **file);
struct elf_file *elf_file_retain(struct elf_file *file);
void elf_file_release(struct elf_file *file);
DEFINE_AUTO(elf_file, elf_file_release)

const char *elf_file_name(const struct elf_file *file);
/* Headers of 32-bit files are widened. */
const Elf64_Ehdr *elf_file_header(const struct elf_file *file);
const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *count);
/* From the notes of the segments, or else of the sections. */
const struct build_id *elf_file_build_id(const struct elf_file *file);
/* NULL if it is missing or has no contents here. ".debug_x" also finds ".zdebug_x". */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
/* None if the section headers are missing or malformed. */
const Elf64_Shdr *elf_file_sections(const struct elf_file *file, size_t *count);
const char *elf_file_section_name(const struct elf_file *file, const Elf64_Shdr *section);
uint64_t elf_file_size(const struct elf_file *file);
/* As it was when opened; zeros for an image in memory. */
const struct file_version *elf_file_version(const struct elf_file *file);
/* False once the file has been rewritten in place, after which reads fail. */
bool elf_file_is_unchanged(const struct elf_file *file);

/* A cursor in the file's byte order. */
struct cursor elf_file_cursor(const struct elf_file *file, struct bytes bytes);
/* Reads 4 or 8 bytes, as the file's class has it. */
uint64_t elf_file_word(const struct elf_file *file, struct cursor *cursor);
bool elf_file_is_64_bit(const struct elf_file *file);

MUST_USE struct usp_error *elf_file_read_into(const struct elf_file *file, uint64_t offset,
                                              uint64_t size, void *data);
/* Both append to `contents`. A compressed section is inflated. */
MUST_USE struct usp_error *elf_file_read(const struct elf_file *file, uint64_t offset,
                                         uint64_t size, struct buffer *contents);
MUST_USE struct usp_error *elf_file_read_section(const struct elf_file *file,
                                                 const Elf64_Shdr *section,
                                                 struct buffer *contents);

/* Between file offsets and the addresses that symbols use; false outside the loaded segments. */
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
