/* Text line by line, with any line ends. */
#pragma once

#include "base/byte_stream.h"

#define MAX_LINE_LENGTH (16u << 20)

/* Zeroed but for `stream`. */
struct line_reader {
    struct byte_stream *stream;
    uint64_t number;  /* of the last line, from 1 */
    bool is_binary;   /* the last line has a NUL */
    bool is_too_long; /* the last line is cut, and the rest of it will be skipped */
    bool lacks_end;   /* the input ended in the last line */
    bool follows_return;
    struct buffer line;
};

/*
 * The next line, without its end, trailing blanks or a byte order mark; the caller may change it.
 * NULL at the end, and if `line.failed`.
 */
char *line_reader_next(struct line_reader *reader);
