#include "unwind/table.h"

#include "unwind/cfi_program.h"
#include "unwind/code_tracer.h"
#include "unwind/go_rows.h"
#include "unwind/table_cache.h"
#include "unwind/trampolines.h"

/* More than any padding between functions. */
#define NOTICEABLE_GAP 128
/* Below this much CFI, compiling is as fast as reading a cached table. */
#define WORTH_CACHING (128 << 10)
/* With more functions than this, it takes too long to look at the padding between them all. */
#define FEW_FUNCTIONS 256

struct compilation {
    struct elf_file *file, *debug_file;
    struct cfi_section eh_frame;
    struct table_builder builder;
    row_list rows;
    bool is_damaged;
};

static void compilation_free(struct compilation *compilation)
{
    if (compilation->debug_file)
        elf_file_release(compilation->debug_file);
    cfi_section_free(&compilation->eh_frame);
    table_builder_free(&compilation->builder);
    vector_free(&compilation->rows);
}

/* Turns an unreadable section into damage, which costs only the frames it describes. */
static struct usp_error *tolerate(struct compilation *compilation, struct usp_error *error)
{
    if (usp_error_code(error) == USP_ERROR_MEMORY)
        return error;
    compilation->is_damaged |= error_discard(error);
    return NULL;
}

static bool has_gaps(const struct compilation *compilation)
{
    const struct cfi_section *section = &compilation->eh_frame;
    const Elf64_Shdr *text = elf_file_section(compilation->file, ".text");
    if (!text)
        return true;
    uint64_t covered = text->sh_offset, end = text->sh_offset + text->sh_size;
    vector_each(entry, &section->entries) {
        if (entry->offset < end && entry->offset > covered + NOTICEABLE_GAP)
            return true;
        if (entry->offset < end)
            covered = MAX(covered, entry->offset + entry->size);
    }
    return covered + NOTICEABLE_GAP < end;
}

static void add_section(struct compilation *compilation, const struct cfi_section *section)
{
    CLEANUP(vector_free) row_list layer = {0};
    cfi_compile(section, &compilation->builder, &layer);
    rows_cover(&compilation->builder, &compilation->rows, &layer);
    compilation->is_damaged |= section->is_damaged;
}

/* Damaged CFI may have described any gap, so a frame pointer cannot be trusted there. */
static void stop_in_gaps(struct compilation *compilation)
{
    struct table_builder *builder = &compilation->builder;
    uint32_t stop = number_rule(builder, (struct rule){STACK_MALFORMED_BINARY, RULE_STOP});
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(compilation->file, &count);
    row_list whole = {0};
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X)) {
            rows_set(builder, &whole, segments[i].p_offset, stop);
            rows_set(builder, &whole, segments[i].p_offset + segments[i].p_filesz, NO_RULE);
        }
    }
    rows_cover(builder, &whole, &compilation->rows);
    vector_free(&compilation->rows);
    compilation->rows = whole;
}

static struct usp_error *add_special_code(struct compilation *compilation)
{
    struct table_builder *builder = &compilation->builder;
    CLEANUP(vector_free) row_list layer = {0};
    TRY(tolerate(compilation, add_go_rows(compilation->file, builder, &layer)));
    rows_cover(builder, &compilation->rows, &layer);
    if (holds_c_library(&compilation->eh_frame))
        TRY(tolerate(compilation,
                     add_fiber_entry(compilation->file, &compilation->eh_frame, builder, &layer)));
    rows_cover(builder, &compilation->rows, &layer);
    return NULL;
}

static struct usp_error *fill_gaps(struct compilation *compilation)
{
    CLEANUP(code_gaps_free) struct code_gaps gaps = {0};
    CLEANUP(vector_free) row_list layer = {0};
    bool is_thorough = compilation->eh_frame.entries.count <= FEW_FUNCTIONS;
    TRY(code_gaps_read(compilation->file, &compilation->rows, is_thorough, &gaps));
    TRY(trace_gaps(compilation->file, &gaps, &compilation->rows, &compilation->builder, &layer));
    rows_cover(&compilation->builder, &compilation->rows, &layer);
    return NULL;
}

static struct usp_error *compile(struct compilation *compilation, struct unwind_table **table)
{
    struct elf_file *holder = compilation->debug_file ? compilation->debug_file : compilation->file;
    CLEANUP(cfi_section_free) struct cfi_section debug_frame = {0};
    TRY(tolerate(compilation, cfi_read_debug_frame(compilation->file, holder, &debug_frame)));
    add_section(compilation, &debug_frame);
    add_section(compilation, &compilation->eh_frame);
    TRY(add_special_code(compilation));
    if (!compilation->is_damaged)
        TRY(tolerate(compilation, fill_gaps(compilation)));
    if (compilation->is_damaged)
        stop_in_gaps(compilation);
    return table_finish(&compilation->builder, &compilation->rows, table);
}

struct usp_error *unwind_table_build(struct elf_file *file, struct debug_file_source debug,
                                     struct unwind_table **table)
{
    const Elf64_Ehdr *header = elf_file_header(file);
    if (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64)
        return error_new(USP_ERROR_UNSUPPORTED, "%s is not x86-64 code", elf_file_name(file));
    CLEANUP(compilation_free) struct compilation compilation = {.file = file};
    TRY(tolerate(&compilation, cfi_read_eh_frame(file, &compilation.eh_frame)));
    if (debug.open && !elf_file_section(file, ".debug_frame") && has_gaps(&compilation))
        TRY(debug.open(debug.context, &compilation.debug_file));

    struct bytes cfi = buffer_bytes(&compilation.eh_frame.contents);
    if (cfi.size < WORTH_CACHING)
        return compile(&compilation, table);
    struct table_key key = table_key_of(file, cfi, compilation.debug_file != NULL);
    if ((*table = table_cache_load(&key)))
        return NULL;
    TRY(compile(&compilation, table));
    table_cache_store(&key, *table);
    return NULL;
}
