/* Inflates a compressed ELF section from its start, only as far as it is read. */
#pragma once

#include "binary/elf_file.h"

#define MAX_SECTION_SIZE (4ULL << 30)

struct section_stream;

bool section_is_compressed(const struct elf_file *file, const Elf64_Shdr *section);

/* The file outlives the stream. `size` is what the section claims to inflate to. */
MUST_USE struct usp_error *section_stream_open(const struct elf_file *file,
                                               const Elf64_Shdr *section,
                                               struct section_stream **stream, uint64_t *size);
void section_stream_free(struct section_stream *stream);
DEFINE_AUTO(section_stream, section_stream_free)

/* Fails unless there are `size` more bytes. */
MUST_USE struct usp_error *section_stream_read(struct section_stream *stream, void *data,
                                               size_t size);
