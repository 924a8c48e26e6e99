#include "view/page_encoding.h"

#include "base/quantity.h"
#include "base/text.h"

void page_put_text(struct buffer *out, const char *text)
{
    CLEANUP(buffer_free) struct buffer printable = {0};
    put_printable(&printable, text);
    out->failed |= printable.failed;
    buffer_put_varint(out, printable.size);
    buffer_put(out, printable.data, printable.size);
}

struct usp_error *page_too_large(uint64_t limit, const char *what)
{
    return error_new(USP_ERROR_LIMIT,
                     "a page holds at most %s %s; take a part with --time, --pid or --event",
                     format_count(limit).text, what);
}
