#include "symbols/code_files.h"

struct usp_error *code_files_open(struct binary_set *set, uint32_t id, bool with_debug,
                                  struct code_files *files)
{
    *files = (struct code_files){.address_delta = binary_set_info(set, id)->address_delta};
    files->absence = binary_set_open(set, id, &files->binary);
    if (usp_error_code(files->absence) == USP_ERROR_MEMORY)
        return TAKE(files->absence);
    struct elf_file *debug = NULL;
    if (with_debug && !(files->binary && elf_file_section(files->binary, ".debug_info") &&
                        elf_file_section(files->binary, ".symtab")))
        TRY(binary_set_open_debug(set, id, &debug));
    code_files_set_debug(files, debug);
    return NULL;
}

/*
 * A debug file keeps the segments' addresses and sizes, but not their offsets. Linkers put each
 * segment at the first offset after the last one that agrees with its address in alignment.
 */
static int64_t deduce_address_delta(const struct elf_file *debug)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(debug, &count);
    uint64_t offset = 0;
    for (const Elf64_Phdr *segment = segments; count--; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        offset += (segment->p_vaddr - offset) & (MAX(segment->p_align, 1) - 1);
        if (segment->p_flags & PF_X)
            return (int64_t)(segment->p_vaddr - offset);
        offset += segment->p_memsz;
    }
    return 0;
}

void code_files_set_debug(struct code_files *files, struct elf_file *debug)
{
    if (!debug)
        return;
    elf_file_release(files->debug);
    files->debug = debug;
    if (!files->binary && !files->address_delta)
        files->address_delta = deduce_address_delta(debug);
}

void code_files_close(struct code_files *files)
{
    elf_file_release(TAKE(files->binary));
    elf_file_release(TAKE(files->debug));
    usp_error_free(TAKE(files->absence));
}

bool code_files_address_of(const struct code_files *files, uint64_t offset, uint64_t *address)
{
    if (files->binary)
        return elf_file_address_of(files->binary, offset, address);
    *address = offset + files->address_delta;
    return files->debug != NULL;
}
