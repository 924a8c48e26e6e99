#include "binary/elf_file.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/io.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/vector.h"
#include "binary/build_id.h"
#include "binary/forgive.h"
#include "binary/safe_open.h"
#include "binary/section_stream.h"

#define MAX_SECTIONS (1 << 18)
#define MAX_SECTION_NAMES_SIZE (16 << 20)
#define MAX_NOTES_SIZE (64 << 10)
#define MAX_NOTE_PLACES 32
#define READ_STEP (1 << 20)

struct elf_file {
    atomic_uint references;
    char *name;
    int fd; /* -1 for an image in memory */
    struct buffer image;
    uint64_t size;
    struct file_version version;
    Elf64_Ehdr header;
    VECTOR(Elf64_Phdr) segments;
    VECTOR(Elf64_Shdr) sections;
    struct buffer section_names;
    struct build_id build_id;
    uint64_t build_id_offset;
};

bool elf_file_is_unchanged(const struct elf_file *file)
{
    struct stat now;
    if (file->fd < 0)
        return true;
    if (fstat(file->fd, &now) || (uint64_t)now.st_size != file->size)
        return false;
    if (file_version_matches(&file->version, &now))
        return true;
    /* It may only have been touched. */
    uint8_t id[BUILD_ID_MAX_SIZE];
    return file->build_id.size &&
           read_at(file->fd, id, file->build_id.size, file->build_id_offset) &&
           !memcmp(id, file->build_id.bytes, file->build_id.size);
}

static struct usp_error *check_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset > file->size || size > file->size - offset)
        return error_new(USP_ERROR_FORMAT, "%s is cut short or malformed", file->name);
    return NULL;
}

struct usp_error *elf_file_read_into(const struct elf_file *file, uint64_t offset, uint64_t size,
                                     void *data)
{
    TRY(check_range(file, offset, size));
    if (!size)
        return NULL;
    if (file->fd < 0)
        memcpy(data, file->image.data + offset, size);
    else if (!read_at(file->fd, data, size, offset) || !elf_file_is_unchanged(file))
        return error_new(USP_ERROR_NOT_FOUND, "%s changed while it was in use", file->name);
    return NULL;
}

struct usp_error *elf_file_read(const struct elf_file *file, uint64_t offset, uint64_t size,
                                struct buffer *contents)
{
    TRY(check_range(file, offset, size));
    if (size > MAX_SECTION_SIZE)
        return error_new(USP_ERROR_FORMAT, "%s has a part larger than %s", file->name,
                         format_size(MAX_SECTION_SIZE).text);
    uint8_t *end = buffer_reserve(contents, size);
    TRY_ALLOC(end);
    TRY(elf_file_read_into(file, offset, size, end));
    contents->size += size;
    return NULL;
}

struct usp_error *elf_file_read_section(const struct elf_file *file, const Elf64_Shdr *section,
                                        struct buffer *contents)
{
    if (!section_is_compressed(file, section))
        return elf_file_read(file, section->sh_offset, section->sh_size, contents);
    AUTO(section_stream) *stream = NULL;
    uint64_t left;
    TRY(section_stream_open(file, section, &stream, &left));
    /* Memory is taken as the data arrives, whatever size the section claims. */
    for (size_t step; (step = MIN(left, READ_STEP)); left -= step) {
        uint8_t *end = buffer_reserve(contents, step);
        TRY_ALLOC(end);
        TRY(section_stream_read(stream, end, step));
        contents->size += step;
    }
    return NULL;
}

bool elf_file_is_64_bit(const struct elf_file *file)
{
    return file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

struct cursor elf_file_cursor(const struct elf_file *file, struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    cursor.big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
    return cursor;
}

uint64_t elf_file_word(const struct elf_file *file, struct cursor *cursor)
{
    return elf_file_is_64_bit(file) ? cursor_u64(cursor) : cursor_u32(cursor);
}

static struct usp_error *load_header(struct elf_file *file)
{
    uint8_t raw[sizeof(Elf64_Ehdr)] = {0};
    Elf64_Ehdr *header = &file->header;
    TRY(elf_file_read_into(file, 0, MIN(sizeof(raw), file->size), raw));
    if (file->size < sizeof(Elf32_Ehdr) || memcmp(raw, ELFMAG, SELFMAG) != 0 ||
        (raw[EI_CLASS] != ELFCLASS32 && raw[EI_CLASS] != ELFCLASS64))
        return error_new(USP_ERROR_FORMAT, "%s is not an ELF file", file->name);
    memcpy(header->e_ident, raw, EI_NIDENT);
    struct cursor in = elf_file_cursor(file, (struct bytes){raw, sizeof(raw)});
    cursor_seek(&in, EI_NIDENT);
    header->e_type = cursor_u16(&in);
    header->e_machine = cursor_u16(&in);
    header->e_version = cursor_u32(&in);
    header->e_entry = elf_file_word(file, &in);
    header->e_phoff = elf_file_word(file, &in);
    header->e_shoff = elf_file_word(file, &in);
    header->e_flags = cursor_u32(&in);
    header->e_ehsize = cursor_u16(&in);
    header->e_phentsize = cursor_u16(&in);
    header->e_phnum = cursor_u16(&in);
    header->e_shentsize = cursor_u16(&in);
    header->e_shnum = cursor_u16(&in);
    header->e_shstrndx = cursor_u16(&in);
    return NULL;
}

static struct usp_error *load_segments(struct elf_file *file)
{
    bool is_wide = elf_file_is_64_bit(file);
    size_t entry_size = is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    if (!file->header.e_phnum)
        return NULL;
    if (file->header.e_phentsize != entry_size)
        return error_new(USP_ERROR_FORMAT, "%s has malformed program headers", file->name);
    CLEANUP(buffer_free) struct buffer raw = {0};
    TRY(elf_file_read(file, file->header.e_phoff, file->header.e_phnum * entry_size, &raw));
    TRY_ALLOC(vector_resize(&file->segments, file->header.e_phnum));
    struct cursor in = elf_file_cursor(file, buffer_bytes(&raw));
    vector_each(segment, &file->segments) {
        segment->p_type = cursor_u32(&in);
        if (is_wide)
            segment->p_flags = cursor_u32(&in);
        segment->p_offset = elf_file_word(file, &in);
        segment->p_vaddr = elf_file_word(file, &in);
        segment->p_paddr = elf_file_word(file, &in);
        segment->p_filesz = elf_file_word(file, &in);
        segment->p_memsz = elf_file_word(file, &in);
        if (!is_wide)
            segment->p_flags = cursor_u32(&in);
        segment->p_align = elf_file_word(file, &in);
    }
    return NULL;
}

static struct usp_error *read_section_headers(struct elf_file *file, uint64_t count)
{
    size_t entry_size = elf_file_is_64_bit(file) ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    if (file->header.e_shentsize != entry_size || !count || count > MAX_SECTIONS)
        return error_new(USP_ERROR_FORMAT, "%s has malformed section headers", file->name);
    CLEANUP(buffer_free) struct buffer raw = {0};
    TRY(elf_file_read(file, file->header.e_shoff, count * entry_size, &raw));
    TRY_ALLOC(vector_resize(&file->sections, count));
    struct cursor in = elf_file_cursor(file, buffer_bytes(&raw));
    vector_each(section, &file->sections) {
        section->sh_name = cursor_u32(&in);
        section->sh_type = cursor_u32(&in);
        section->sh_flags = elf_file_word(file, &in);
        section->sh_addr = elf_file_word(file, &in);
        section->sh_offset = elf_file_word(file, &in);
        section->sh_size = elf_file_word(file, &in);
        section->sh_link = cursor_u32(&in);
        section->sh_info = cursor_u32(&in);
        section->sh_addralign = elf_file_word(file, &in);
        section->sh_entsize = elf_file_word(file, &in);
    }
    return NULL;
}

static struct usp_error *load_sections(struct elf_file *file)
{
    const Elf64_Ehdr *header = &file->header;
    if (!header->e_shoff)
        return NULL;
    /* Numbers too large for the file's header are kept in the first section's. */
    TRY(read_section_headers(file, MAX(header->e_shnum, 1)));
    if (!header->e_shnum)
        TRY(read_section_headers(file, file->sections.items[0].sh_size));
    size_t index =
        header->e_shstrndx == SHN_XINDEX ? file->sections.items[0].sh_link : header->e_shstrndx;
    const Elf64_Shdr *names = index < file->sections.count ? &file->sections.items[index] : NULL;
    if (!names || names->sh_size > MAX_SECTION_NAMES_SIZE)
        return error_new(USP_ERROR_FORMAT, "%s has malformed section names", file->name);
    TRY(elf_file_read(file, names->sh_offset, names->sh_size, &file->section_names));
    buffer_put_u8(&file->section_names, 0);
    return buffer_check(&file->section_names);
}

static struct usp_error *search_notes(struct elf_file *file, uint64_t offset, uint64_t size,
                                      uint64_t alignment)
{
    CLEANUP(buffer_free) struct buffer raw = {0};
    if (file->build_id.size)
        return NULL;
    TRY(elf_file_read(file, offset, MIN(size, MAX_NOTES_SIZE), &raw));
    struct cursor notes = elf_file_cursor(file, buffer_bytes(&raw));
    if (build_id_from_notes(&notes, alignment, &file->build_id))
        file->build_id_offset = offset + notes.position - file->build_id.size;
    return NULL;
}

static struct usp_error *load(struct elf_file *file)
{
    TRY(load_header(file));
    TRY(load_segments(file));
    /* Code runs whatever state its sections and notes are in. */
    struct usp_error *error = load_sections(file);
    if (error)
        vector_free(&file->sections);
    TRY(forgive(error));
    unsigned places = 0;
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_NOTE && places++ < MAX_NOTE_PLACES)
            TRY(forgive(
                search_notes(file, segment->p_offset, segment->p_filesz, segment->p_align)));
    vector_each(section, &file->sections)
        if (section->sh_type == SHT_NOTE && places++ < MAX_NOTE_PLACES)
            TRY(forgive(
                search_notes(file, section->sh_offset, section->sh_size, section->sh_addralign)));
    return NULL;
}

static struct elf_file *new_file(const char *name)
{
    AUTO_FREE struct elf_file *file = calloc(1, sizeof(*file));
    if (!file)
        return NULL;
    *file = (struct elf_file){.references = 1, .fd = -1, .name = strdup(name)};
    return file->name ? TAKE(file) : NULL;
}

struct usp_error *elf_file_from_fd(int fd, const char *name, struct elf_file **file)
{
    AUTO_CLOSE int owned = fd;
    struct stat status;
    if (fstat(fd, &status))
        return error_system(errno, "cannot read %s", name);
    if (!S_ISREG(status.st_mode))
        return error_new(USP_ERROR_FORMAT, "%s is not a regular file", name);
    AUTO(elf_file) *opened = new_file(name);
    TRY_ALLOC(opened);
    opened->fd = take_fd(&owned);
    opened->size = status.st_size;
    opened->version = file_version_of(&status);
    TRY(load(opened));
    *file = TAKE(opened);
    return NULL;
}

struct usp_error *elf_file_open(const char *path, struct elf_file **file)
{
    struct stat status;
    int fd = open_regular(OWN_ROOT, path, &status);
    if (fd < 0 && errno == EINVAL)
        return error_new(USP_ERROR_FORMAT, "%s is not a regular file", path);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    return elf_file_from_fd(fd, path, file);
}

struct usp_error *elf_file_from_memory(struct bytes image, const char *name, struct elf_file **file)
{
    AUTO(elf_file) *opened = new_file(name);
    TRY_ALLOC(opened);
    buffer_put(&opened->image, image.data, image.size);
    TRY(buffer_check(&opened->image));
    opened->size = image.size;
    TRY(load(opened));
    *file = TAKE(opened);
    return NULL;
}

struct elf_file *elf_file_retain(struct elf_file *file)
{
    atomic_fetch_add(&file->references, 1);
    return file;
}

void elf_file_release(struct elf_file *file)
{
    if (!file || atomic_fetch_sub(&file->references, 1) > 1)
        return;
    auto_close(&file->fd);
    buffer_free(&file->image);
    buffer_free(&file->section_names);
    vector_free(&file->segments);
    vector_free(&file->sections);
    free(file->name);
    free(file);
}

const char *elf_file_name(const struct elf_file *file)
{
    return file->name;
}

const struct file_version *elf_file_version(const struct elf_file *file)
{
    return &file->version;
}

uint64_t elf_file_size(const struct elf_file *file)
{
    return file->size;
}

const Elf64_Ehdr *elf_file_header(const struct elf_file *file)
{
    return &file->header;
}

const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *count)
{
    *count = file->segments.count;
    return file->segments.items;
}

const Elf64_Shdr *elf_file_sections(const struct elf_file *file, size_t *count)
{
    *count = file->sections.count;
    return file->sections.items;
}

const struct build_id *elf_file_build_id(const struct elf_file *file)
{
    return &file->build_id;
}

const char *elf_file_section_name(const struct elf_file *file, const Elf64_Shdr *section)
{
    const struct buffer *names = &file->section_names;
    return section->sh_name < names->size ? (const char *)names->data + section->sh_name : "";
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    bool is_debug = starts_with(name, ".debug_");
    vector_each(section, &file->sections) {
        const char *found = elf_file_section_name(file, section);
        if (section->sh_type != SHT_NOBITS && section->sh_size &&
            (!strcmp(found, name) ||
             (is_debug && starts_with(found, ".z") && !strcmp(found + 2, name + 1))))
            return section;
    }
    return NULL;
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    vector_each(segment, &file->segments) {
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    vector_each(segment, &file->segments) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    }
    return false;
}
