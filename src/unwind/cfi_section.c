#include "unwind/cfi_section.h"

#include <dwarf.h>

#include "base/address_order.h"
#include "base/map.h"

#define MAX_SECTION_SIZE (1ULL << 30)
#define BAD_COMMON UINT32_MAX
/* A version 4 CIE's address size of 8 and segment selector size of 0, as one number. */
#define FLAT_64_BIT 0x0008

void cfi_section_free(struct cfi_section *section)
{
    buffer_free(&section->contents);
    vector_free(&section->commons);
    vector_free(&section->entries);
}

static uint64_t read_encoded_number(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    case DW_EH_PE_uleb128:
        return cursor_varint(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sleb128:
        return cursor_sleb128(cursor);
    case DW_EH_PE_sdata2:
        return (int16_t)cursor_u16(cursor);
    case DW_EH_PE_sdata4:
        return (int32_t)cursor_u32(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
    uint64_t here = address + cursor->position, value = read_encoded_number(cursor, encoding);
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        return here + value;
    if (encoding & 0x70)
        cursor_fail(cursor);
    return value;
}

static struct bytes rest_of(const struct cursor *cursor)
{
    return (struct bytes){cursor->data + cursor->position, cursor_left(cursor)};
}

/* A CIE or FDE, with `body` positioned after its id and ending where it does. */
struct record {
    struct cursor body;
    bool is_common;
    uint64_t common_position;
};

/* False at a zero length, which is a terminator or padding. */
static bool read_record(const struct cfi_section *section, struct cursor *cursor,
                        struct record *record)
{
    uint64_t length = cursor_u32(cursor);
    bool is_wide = length == UINT32_MAX;
    if (is_wide)
        length = cursor_u64(cursor);
    record->body = *cursor;
    if (!length || !cursor_take(cursor, length))
        return false;
    record->body.size = cursor->position;
    uint64_t id_position = record->body.position;
    is_wide &= section->is_debug_frame;
    uint64_t id = is_wide ? cursor_u64(&record->body) : cursor_u32(&record->body);
    record->is_common = section->is_debug_frame ? id == (is_wide ? UINT64_MAX : UINT32_MAX) : !id;
    record->common_position = section->is_debug_frame ? id : id_position - id;
    return true;
}

static bool read_common(const struct cfi_section *section, uint64_t position,
                        struct cfi_common *common)
{
    struct cursor cursor = cursor_over(section->contents.data, section->contents.size);
    struct record record;
    cursor_seek(&cursor, position);
    if (!read_record(section, &cursor, &record) || !record.is_common)
        return false;
    struct cursor *body = &record.body;
    uint8_t version = cursor_u8(body);
    const char *augmentation = cursor_string(body);
    if (version != 1 && version != 3 && (version != 4 || cursor_u16(body) != FLAT_64_BIT))
        return false;
    *common = (struct cfi_common){.has_augmentation_data = *augmentation == 'z'};
    common->code_factor = cursor_varint(body);
    common->data_factor = cursor_sleb128(body);
    common->return_column = version == 1 ? cursor_u8(body) : cursor_varint(body);
    struct cursor data =
        cursor_slice(body, common->has_augmentation_data ? cursor_varint(body) : 0);
    for (const char *letter = augmentation + common->has_augmentation_data; *letter; letter++) {
        if (*letter == 'R')
            common->address_encoding = cursor_u8(&data);
        else if (*letter == 'S')
            common->is_signal = true;
        else if (*letter == 'L')
            cursor_u8(&data);
        else if (*letter == 'P')
            read_encoded_number(&data, cursor_u8(&data));
        else
            return false;
    }
    common->instructions = rest_of(body);
    return !body->failed && !data.failed;
}

static void read_entry(const struct cfi_section *section, const struct cfi_common *common,
                       struct cursor *body, struct cfi_entry *entry)
{
    entry->address = cfi_read_pointer(body, common->address_encoding, section->address);
    entry->size = read_encoded_number(body, common->address_encoding);
    if (common->has_augmentation_data)
        cursor_take(body, cursor_varint(body));
    entry->instructions = rest_of(body);
}

bool cfi_read_entry(const struct cfi_section *section, uint64_t position, struct cfi_common *common,
                    struct cfi_entry *entry)
{
    struct cursor cursor = cursor_over(section->contents.data, section->contents.size);
    struct record record;
    cursor_seek(&cursor, position);
    if (!read_record(section, &cursor, &record) || record.is_common ||
        !read_common(section, record.common_position, common))
        return false;
    read_entry(section, common, &record.body, entry);
    return !record.body.failed;
}

static struct usp_error *find_common(struct cfi_section *section, struct map *indexes,
                                     uint64_t position, uint32_t *index)
{
    bool is_new;
    struct map_entry *entry = map_insert(indexes, position, &is_new);
    TRY_ALLOC(entry);
    if (is_new) {
        struct cfi_common common;
        entry->value =
            read_common(section, position, &common) ? section->commons.count : BAD_COMMON;
        if (entry->value != BAD_COMMON)
            TRY_ALLOC(vector_push(&section->commons, common));
    }
    *index = entry->value;
    return NULL;
}

/* Entries for code that the linker discarded point outside every executable segment. */
static bool locate_code(const struct elf_file *file, struct cfi_entry *entry)
{
    size_t count;
    const Elf64_Phdr *segment = elf_file_segments(file, &count);
    for (; count; count--, segment++) {
        uint64_t into = entry->address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && into < segment->p_filesz) {
            entry->offset = segment->p_offset + into;
            entry->size = MIN(entry->size, segment->p_filesz - into);
            return entry->size && entry->address;
        }
    }
    return false;
}

static int compare_entries(const void *left, const void *right)
{
    const struct cfi_entry *a = left, *b = right;
    return a->offset != b->offset ? COMPARE(a->offset, b->offset) : COMPARE(a->size, b->size);
}

/* Entries seldom start together, and sorting by address alone is several times quicker. */
static struct usp_error *sort_entries(struct cfi_section *section)
{
    TRY_ALLOC(sort_by_address(&section->entries));
    for (size_t i = 1; i < section->entries.count; i++) {
        if (compare_entries(&section->entries.items[i - 1], &section->entries.items[i]) > 0) {
            vector_sort(&section->entries, compare_entries);
            break;
        }
    }
    return NULL;
}

/* `limit` is the number of FDEs, for a section whose size is not known. */
static struct usp_error *list_entries(const struct elf_file *file, struct cfi_section *section,
                                      uint64_t limit)
{
    CLEANUP(map_free) struct map common_indexes = {0};
    struct cursor cursor = cursor_over(section->contents.data, section->contents.size);
    while (cursor_left(&cursor) >= sizeof(uint32_t) && limit) {
        struct record record;
        if (!read_record(section, &cursor, &record) || record.is_common)
            continue;
        limit--;
        struct cfi_entry entry = {0};
        TRY(find_common(section, &common_indexes, record.common_position, &entry.common));
        if (entry.common >= section->commons.count) {
            section->is_damaged = true;
            continue;
        }
        read_entry(section, &section->commons.items[entry.common], &record.body, &entry);
        section->is_damaged |= record.body.failed;
        if (!record.body.failed && locate_code(file, &entry))
            TRY_ALLOC(vector_push(&section->entries, entry));
    }
    section->is_damaged |= cursor.failed;
    return sort_entries(section);
}

/* Without section headers, .eh_frame_hdr says where .eh_frame starts and how many FDEs it has. */
static struct usp_error *read_through_header(const struct elf_file *file, const Elf64_Phdr *header,
                                             struct cfi_section *section)
{
    CLEANUP(buffer_free) struct buffer start = {0};
    TRY(elf_file_read(file, header->p_offset, MIN(header->p_filesz, 24), &start));
    struct cursor cursor = cursor_over(start.data, start.size);
    uint8_t version = cursor_u8(&cursor), pointer_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor);
    cursor_u8(&cursor);
    section->address = cfi_read_pointer(&cursor, pointer_encoding, header->p_vaddr);
    uint64_t entry_count =
        count_encoding == DW_EH_PE_omit ? UINT64_MAX : read_encoded_number(&cursor, count_encoding);
    size_t count;
    const Elf64_Phdr *segment = elf_file_segments(file, &count);
    for (; count && version == 1 && !cursor.failed; count--, segment++) {
        uint64_t into = section->address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || into >= segment->p_filesz)
            continue;
        TRY(elf_file_read(file, segment->p_offset + into,
                          MIN(segment->p_filesz - into, MAX_SECTION_SIZE), &section->contents));
        return list_entries(file, section, entry_count);
    }
    section->is_damaged = true;
    return NULL;
}

struct usp_error *cfi_read_eh_frame(const struct elf_file *file, struct cfi_section *section)
{
    const Elf64_Shdr *named = elf_file_section(file, ".eh_frame");
    if (named) {
        section->address = named->sh_addr;
        TRY(elf_file_read_section(file, named, &section->contents));
        return list_entries(file, section, UINT64_MAX);
    }
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_GNU_EH_FRAME && segments[i].p_filesz)
            return read_through_header(file, &segments[i], section);
    return NULL;
}

struct usp_error *cfi_read_debug_frame(const struct elf_file *file, const struct elf_file *holder,
                                       struct cfi_section *section)
{
    const Elf64_Shdr *named = elf_file_section(holder, ".debug_frame");
    if (!named)
        return NULL;
    section->is_debug_frame = true;
    TRY(elf_file_read_section(holder, named, &section->contents));
    return list_entries(file, section, UINT64_MAX);
}
