/* Puts the lines of `perf script` together into samples. */
#pragma once

#include "import/named_frames.h"
#include "import/script_line.h"

/* A frame's line. Its names are offsets in `script_reader.names`, where 0 means none. */
struct frame_line {
    uint64_t address;
    size_t symbol, module, file;
    uint32_t line;
    bool is_inlined;
};

/* Zeroed but for `output`. */
struct script_reader {
    struct named_output *output;
    bool has_times;
    /* The sample whose lines are being read. */
    bool is_open, has_frame_in_head, expects_chain, is_after_frame;
    struct sample sample;
    size_t comm;
    VECTOR(struct frame_line) lines;
    struct buffer names;

    VECTOR(struct source_position) positions;
    VECTOR(struct frame) frames;
};

void script_reader_free(struct script_reader *reader);

/* Any line but a comment; an empty one ends a sample, so the input must end with one. */
MUST_USE struct usp_error *script_read_line(struct script_reader *reader, const char *line,
                                            bool *is_understood);
/* Learns of the machine from a comment of `perf script --header`. */
MUST_USE struct usp_error *script_read_comment(struct import_job *job, const char *line);
