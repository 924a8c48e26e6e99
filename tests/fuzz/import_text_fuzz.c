/* perf script text or folded stacks, in any wrapping. */
#include "import_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    import_as_stream(data, size);
    return 0;
}
