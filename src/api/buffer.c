#include "base/buffer.h"

#include <errno.h>

int usp_buffer_write(void *buffer, const void *data, size_t size)
{
    struct usp_buffer *given = buffer;
    if (!given)
        return EINVAL;
    struct buffer own = {(uint8_t *)given->data, given->size, given->capacity};
    buffer_put(&own, data, size);
    buffer_text(&own);
    *given = (struct usp_buffer){(char *)own.data, own.size, own.capacity};
    return own.failed ? ENOMEM : 0;
}

void usp_buffer_free(struct usp_buffer *buffer)
{
    if (!buffer)
        return;
    free(buffer->data);
    *buffer = (struct usp_buffer){0};
}
