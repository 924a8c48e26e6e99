/* Folded stacks: `COMM;outermost;..;innermost COUNT`. */
#pragma once

#include "import/named_frames.h"

/* Zeroed but for `output`. */
struct folded_reader {
    struct named_output *output;
    VECTOR(struct frame) frames;
};

bool is_folded_line(const char *line);
/* `line` is changed. It must be one that is_folded_line accepts. */
MUST_USE struct usp_error *folded_read_line(struct folded_reader *reader, char *line);
