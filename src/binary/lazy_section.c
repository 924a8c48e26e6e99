#include "binary/lazy_section.h"

#include "binary/section_stream.h"

#define BLOCK_SIZE (16 << 10)

struct lazy_section {
    const struct elf_file *file;
    uint64_t file_offset, size;
    uint8_t *data; /* the system provides its pages only as they are written */
    uint64_t held;
    bool has_failed;
    bool *has_block;               /* NULL if compressed; then the first `held` bytes are there */
    struct section_stream *stream; /* until it ends */
};

static struct usp_error *make_room(struct lazy_section *lazy, const Elf64_Shdr *section)
{
    const struct elf_file *file = lazy->file;
    if (section_is_compressed(file, section)) {
        TRY(section_stream_open(file, section, &lazy->stream, &lazy->size));
    } else {
        if (lazy->file_offset > elf_file_size(file) ||
            lazy->size > MIN(elf_file_size(file) - lazy->file_offset, MAX_SECTION_SIZE))
            return error_new(USP_ERROR_FORMAT, "%s is cut short or malformed", elf_file_name(file));
        TRY_ALLOC(lazy->has_block = calloc(lazy->size / BLOCK_SIZE + 1, sizeof(bool)));
    }
    lazy->data = malloc(lazy->size ?: 1);
    if (!lazy->data)
        return error_new(USP_ERROR_LIMIT, "%s has a section too large for the memory at hand",
                         elf_file_name(file));
    return NULL;
}

struct usp_error *lazy_section_open(const struct elf_file *file, const Elf64_Shdr *section,
                                    struct lazy_section **lazy)
{
    *lazy = NULL;
    if (!section)
        return NULL;
    AUTO(lazy_section) *opened = malloc(sizeof(*opened));
    TRY_ALLOC(opened);
    *opened = (struct lazy_section){file, section->sh_offset, section->sh_size};
    TRY(make_room(opened, section));
    *lazy = TAKE(opened);
    return NULL;
}

struct usp_error *lazy_section_open_range(const struct elf_file *file, uint64_t offset,
                                          uint64_t size, struct lazy_section **lazy)
{
    return lazy_section_open(file, &(Elf64_Shdr){.sh_offset = offset, .sh_size = size}, lazy);
}

void lazy_section_free(struct lazy_section *lazy)
{
    if (!lazy)
        return;
    section_stream_free(lazy->stream);
    free(lazy->has_block);
    free(lazy->data);
    free(lazy);
}

uint64_t lazy_section_size(const struct lazy_section *lazy)
{
    return lazy ? lazy->size : 0;
}

size_t lazy_section_memory(const struct lazy_section *lazy)
{
    return lazy ? lazy->held : 0;
}

static bool inflate_to(struct lazy_section *lazy, uint64_t end)
{
    if (end <= lazy->held)
        return true;
    size_t step = MIN(MAX(end - lazy->held, BLOCK_SIZE), lazy->size - lazy->held);
    lazy->has_failed =
        lazy->has_failed ||
        error_discard(section_stream_read(lazy->stream, lazy->data + lazy->held, step));
    if (lazy->has_failed)
        return false;
    lazy->held += step;
    if (lazy->held == lazy->size)
        section_stream_free(TAKE(lazy->stream));
    return true;
}

static bool read_blocks(struct lazy_section *lazy, uint64_t offset, uint64_t end)
{
    for (uint64_t block = offset / BLOCK_SIZE; block * BLOCK_SIZE < end; block++) {
        if (LIKELY(lazy->has_block[block]))
            continue;
        uint64_t first = block;
        while ((block + 1) * BLOCK_SIZE < end && !lazy->has_block[block + 1])
            block++;
        uint64_t from = first * BLOCK_SIZE, size = MIN((block + 1) * BLOCK_SIZE, lazy->size) - from;
        lazy->has_failed = lazy->has_failed ||
                           error_discard(elf_file_read_into(lazy->file, lazy->file_offset + from,
                                                            size, lazy->data + from));
        if (lazy->has_failed)
            return false;
        memset(lazy->has_block + first, true, block + 1 - first);
        lazy->held += size;
    }
    return true;
}

struct cursor lazy_section_at(struct lazy_section *lazy, uint64_t offset, uint64_t size)
{
    if (lazy && offset <= lazy->size) {
        size = MIN(size, lazy->size - offset);
        if (lazy->has_block ? read_blocks(lazy, offset, offset + size)
                            : inflate_to(lazy, offset + size))
            return elf_file_cursor(lazy->file, (struct bytes){lazy->data + offset, size});
    }
    return (struct cursor){.data = (const uint8_t *)"", .failed = true};
}

const char *lazy_section_string(struct lazy_section *lazy, uint64_t offset)
{
    for (size_t size = 256; size <= MAX_STRING_SIZE; size *= 8) {
        struct cursor text = lazy_section_at(lazy, offset, size);
        if (memchr(text.data, 0, text.size))
            return (const char *)text.data;
    }
    return NULL;
}
