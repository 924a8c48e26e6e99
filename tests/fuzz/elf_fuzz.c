/* An ELF file's notes, symbol tables, PLT and .gnu_debugdata, for each place in its code. */
#include "symbols/function_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(code_files_close) struct code_files files = {0};
    AUTO(function_table) *table = NULL;
    if (error_discard(elf_file_from_memory((struct bytes){data, size}, "input", &files.binary)) ||
        error_discard(function_table_new(&files, true, &table)))
        return 0;
    if (elf_file_build_id(files.binary)->size > BUILD_ID_MAX_SIZE)
        abort();
    for (uint64_t offset = 0; offset < size; offset += 13) {
        struct function_symbol function = {0};
        if (!error_discard(function_table_find(table, offset, &function)) && function.size &&
            (offset < function.start || (function.name && !function.name[0])))
            abort();
    }
    return 0;
}
