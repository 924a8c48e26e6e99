#include "unwind/cfi_ranges.h"

#include "unwind/cfi_section.h"

struct range {
    uint64_t start, size;
};

struct cfi_ranges {
    VECTOR(struct range) sorted;
};

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct range *)a)->start, ((const struct range *)b)->start);
}

static struct usp_error *add_ranges(struct cfi_ranges *ranges, const struct cfi_section *section)
{
    vector_each(entry, &section->entries)
        TRY_ALLOC(vector_push(&ranges->sorted, (struct range){entry->offset, entry->size}));
    return NULL;
}

struct usp_error *cfi_ranges_read(const struct elf_file *file, struct cfi_ranges **result)
{
    CLEANUP(cfi_section_free) struct cfi_section eh_frame = {0};
    CLEANUP(cfi_section_free) struct cfi_section debug_frame = {0};
    AUTO(cfi_ranges) *ranges = calloc(1, sizeof(*ranges));
    TRY_ALLOC(ranges);
    if (elf_file_header(file)->e_ident[EI_CLASS] == ELFCLASS64) {
        TRY(cfi_read_eh_frame(file, &eh_frame));
        TRY(cfi_read_debug_frame(file, file, &debug_frame));
    }
    TRY(add_ranges(ranges, &eh_frame));
    TRY(add_ranges(ranges, &debug_frame));
    if (debug_frame.entries.count)
        vector_sort(&ranges->sorted, compare_starts);
    *result = TAKE(ranges);
    return NULL;
}

void cfi_ranges_free(struct cfi_ranges *ranges)
{
    if (ranges)
        vector_free(&ranges->sorted);
    free(ranges);
}

bool cfi_ranges_find(const struct cfi_ranges *ranges, uint64_t offset, uint64_t *start,
                     uint64_t *size)
{
    size_t count = vector_partition_point(&ranges->sorted, range, range->start <= offset);
    if (!count)
        return false;
    *start = ranges->sorted.items[count - 1].start;
    *size = ranges->sorted.items[count - 1].size;
    return offset - *start < *size;
}
