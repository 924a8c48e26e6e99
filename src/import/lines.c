#include "import/lines.h"

#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
/* Text with only one kind of line end is not searched to its end for the other, line after line. */
#define SEARCH_STEP 1024

static size_t length_to_line_end(struct bytes bytes)
{
    const uint8_t *newline = memchr(bytes.data, '\n', MIN(bytes.size, SEARCH_STEP));
    size_t length = newline ? (size_t)(newline - bytes.data) : MIN(bytes.size, SEARCH_STEP);
    const uint8_t *carriage_return = memchr(bytes.data, '\r', length);
    return carriage_return ? (size_t)(carriage_return - bytes.data) : length;
}

/* Reads to the end of the line, or until there is too much of it. */
static void read_to_line_end(struct line_reader *reader)
{
    struct buffer *line = &reader->line;
    line->size = 0;
    reader->lacks_end = true;
    for (struct bytes ahead; reader->lacks_end && line->size <= MAX_LINE_LENGTH && !line->failed &&
                             (ahead = byte_stream_peek(reader->stream, 1)).size;) {
        size_t length = length_to_line_end(ahead);
        buffer_put(line, ahead.data, length);
        if (length < ahead.size && (ahead.data[length] == '\n' || ahead.data[length] == '\r')) {
            reader->follows_return = ahead.data[length++] == '\r';
            reader->lacks_end = false;
        }
        byte_stream_advance(reader->stream, length);
    }
    reader->is_too_long = line->size > MAX_LINE_LENGTH;
}

char *line_reader_next(struct line_reader *reader)
{
    struct buffer *line = &reader->line;
    while (reader->is_too_long && reader->lacks_end)
        read_to_line_end(reader);
    struct bytes ahead = byte_stream_peek(reader->stream, 1);
    if (reader->follows_return && ahead.size && ahead.data[0] == '\n')
        byte_stream_advance(reader->stream, 1);
    read_to_line_end(reader);
    if (reader->lacks_end && !line->size)
        return NULL;
    reader->number++;
    while (line->size && (line->data[line->size - 1] == ' ' || line->data[line->size - 1] == '\t'))
        line->size--;
    char *text = (char *)buffer_text(line);
    reader->is_binary = strlen(text) != line->size;
    if (line->failed)
        return NULL;
    return starts_with(text, UTF8_MARK) ? text + strlen(UTF8_MARK) : text;
}
