#include "stream/requests.h"

#include "base/text.h"

static bool apply_line(struct requests *requests)
{
    const char *line = requests->line;
    if (starts_with(line, REQUEST_STREAMS))
        return !error_discard(parse_kinds(line + strlen(REQUEST_STREAMS), &requests->kinds));
    /* Other lines may be a newer subscriber's. */
    requests->wants_restart |= !strcmp(line, REQUEST_RESTART);
    return true;
}

bool requests_read(struct requests *requests, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (byte == '\n') {
            requests->line[requests->size] = '\0';
            requests->size = 0;
            if (!apply_line(requests))
                return false;
        } else if (byte != '\r') {
            if (byte < ' ' || byte > '~' || requests->size == MAX_REQUEST_SIZE - 1)
                return false;
            requests->line[requests->size++] = (char)byte;
        }
    }
    return true;
}
