/* A symbol, and what it demangles to, shortened. */
#include "symbols/demangle.h"
#include "symbols/short_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *symbol = strndup((const char *)data, size);
    CLEANUP(buffer_free) struct buffer scratch = {0}, shortened = {0};
    if (!symbol)
        return 0;
    const char *name = demangle(symbol, &scratch);
    if (name != symbol && strlen(name) > 2 * MAX_DEMANGLED_SIZE)
        abort();
    put_short_name(&shortened, name);
    return 0;
}
