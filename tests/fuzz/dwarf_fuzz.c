/* The DWARF of an ELF file, for each place in it. */
#include "symbols/dwarf/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(elf_file) *file = NULL;
    AUTO(dwarf_reader) *reader = NULL;
    if (error_discard(elf_file_from_memory((struct bytes){data, size}, "input", &file)) ||
        error_discard(dwarf_reader_new(file, NULL, 0, &reader)) || !reader)
        return 0;
    for (uint64_t address = 0; address < 4096; address += 11) {
        struct source_position positions[2];
        uint32_t count = ARRAY_SIZE(positions);
        error_discard(dwarf_reader_find(reader, address, true, positions, &count));
        if (count > 1 && !positions[0].function)
            abort();
    }
    return 0;
}
