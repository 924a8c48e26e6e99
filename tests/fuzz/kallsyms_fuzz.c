/* A copy of /proc/kallsyms. */
#include "symbols/kallsyms.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(kallsyms_free) struct kallsyms list = {0};
    size_t used;
    if (error_discard(kallsyms_parse(&list, (struct bytes){data, size}, &used)) ||
        error_discard(kallsyms_sort(&list)))
        return 0;
    for (uint64_t address = 0; address < 0x400; address += 0x80) {
        struct function_symbol function;
        if (kallsyms_find(&list, address, &function) && strlen(function.name) > used)
            abort();
    }
    return 0;
}
