#include "symbols/dwarf/file.h"

#include "binary/forgive.h"

#define BUDGET_PER_BYTE 16
#define LEAST_BUDGET (1 << 20)

static const char *const section_names[DWARF_SECTION_COUNT] = {
    "info", "abbrev", "str",      "str_offsets", "line",     "line_str",
    "addr", "ranges", "rnglists", "aranges",     "cu_index",
};

struct usp_error *dwarf_file_open(struct elf_file *elf, bool is_split, struct dwarf_file **file)
{
    *file = NULL;
    AUTO(dwarf_file) *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);
    opened->elf = elf_file_retain(elf);
    opened->budget = LEAST_BUDGET;
    for (unsigned i = 0; i < DWARF_SECTION_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof(name), ".debug_%s%s", section_names[i],
                 is_split && i != DEBUG_CU_INDEX ? ".dwo" : "");
        TRY(forgive(lazy_section_open(elf, elf_file_section(elf, name), &opened->sections[i])));
        opened->budget += BUDGET_PER_BYTE * lazy_section_size(opened->sections[i]);
    }
    /* What dwz shares may be strings alone. */
    if (opened->sections[DEBUG_INFO] || opened->sections[DEBUG_STR])
        *file = TAKE(opened);
    return NULL;
}

void dwarf_file_free(struct dwarf_file *file)
{
    if (!file)
        return;
    dwarf_file_free(file->supplement);
    for (unsigned i = 0; i < DWARF_SECTION_COUNT; i++)
        lazy_section_free(file->sections[i]);
    map_free(&file->units);
    map_free(&file->abbreviations);
    vector_free(&file->unit_ends);
    arena_free(&file->storage);
    elf_file_release(file->elf);
    free(file);
}

size_t dwarf_file_memory(const struct dwarf_file *file)
{
    if (!file)
        return 0;
    size_t total = file->storage.total + dwarf_file_memory(file->supplement);
    for (unsigned i = 0; i < DWARF_SECTION_COUNT; i++)
        total += lazy_section_memory(file->sections[i]);
    return total;
}

uint64_t dwarf_table_end(struct lazy_section *section, uint64_t offset)
{
    struct dwarf_format format;
    struct cursor in = lazy_section_at(section, offset, 12);
    uint64_t length = read_initial_length(&in, &format);
    if (in.failed || !length || length > lazy_section_size(section) - offset - in.position)
        return 0;
    return offset + in.position + length;
}

struct usp_error *dwarf_file_find_unit(struct dwarf_file *file, uint64_t offset, uint64_t *start)
{
    *start = UINT64_MAX;
    for (uint64_t end = file->unit_ends.count ? *vector_last(&file->unit_ends) : 0;
         end <= offset;) {
        end = dwarf_table_end(file->sections[DEBUG_INFO], end);
        if (!end)
            return NULL;
        TRY_ALLOC(vector_push(&file->unit_ends, end));
    }
    size_t before = vector_partition_point(&file->unit_ends, end, *end <= offset);
    *start = before ? file->unit_ends.items[before - 1] : 0;
    return NULL;
}
