/* Go's table of functions, lines and inlined calls, in an ELF file. */
#include "binary/go_table.h"

#define MAX_FUNCTIONS 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(elf_file) *file = NULL;
    AUTO(go_table) *table = NULL;
    if (error_discard(elf_file_from_memory((struct bytes){data, size}, "input", &file)) ||
        error_discard(go_table_open(file, &table)) || !table)
        return 0;
    for (uint32_t i = 0; i < MIN(go_table_count(table), MAX_FUNCTIONS); i++) {
        struct go_function function;
        struct source_position positions[8];
        if (!go_table_function(table, i, &function))
            continue;
        for (uint64_t address = function.start; address - function.start < 32; address += 5)
            if (go_table_positions(table, address, positions, ARRAY_SIZE(positions)) > 1 &&
                !positions[0].function)
                abort();
        for (struct go_values values = go_values_start(table, &function, function.frame_sizes);
             go_values_next(&values);)
            if (values.end > function.end)
                abort();
    }
    return 0;
}
