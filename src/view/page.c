#include "view/page.h"

#include <zlib.h>

#include "view/page_data.h"
#include "view/page_encoding.h"
#include "view/page_template.h"

/* The data is one string, and V8 holds none longer than 2^29 - 24 characters. */
#define MAX_PACKED_SIZE (256u << 20)
/* Higher levels take several times as long on these columns, and gain about 1%. */
#define DEFLATE_LEVEL 4

struct filter page_filter(const struct filter *wanted)
{
    struct filter filter = *wanted;
    filter.includes_idle = true;
    filter.weight = WEIGHT_PERIOD;
    filter.wants_one_scale = false;
    return filter;
}

static struct usp_error *put_deflated(struct buffer *out, struct bytes data)
{
    uLongf size = compressBound(data.size);
    uint8_t *room = buffer_reserve(out, size);
    TRY_ALLOC(room && compress2(room, &size, data.data, data.size, DEFLATE_LEVEL) == Z_OK);
    out->size += size;
    return NULL;
}

static void put_base64(struct buffer *out, struct bytes data)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t start = 0; start < data.size; start += 3) {
        size_t length = MIN(data.size - start, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < length; i++)
            bits |= (uint32_t)data.data[start + i] << (16 - 8 * i);
        char group[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= length; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        buffer_put(out, group, sizeof(group));
    }
}

struct usp_error *page_build(const struct page_content *content, struct buffer *html)
{
    CLEANUP(buffer_free) struct buffer data = {0};
    CLEANUP(buffer_free) struct buffer packed = {0};
    TRY(page_data_put(content, &data));
    TRY(put_deflated(&packed, buffer_bytes(&data)));
    if (packed.size > MAX_PACKED_SIZE)
        return page_too_large(MAX_PACKED_SIZE, "bytes of compressed data");

    buffer_put_text(html, page_before_data);
    put_base64(html, buffer_bytes(&packed));
    buffer_put_text(html, page_after_data);
    return buffer_check(html);
}
