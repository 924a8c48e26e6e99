/* The file that -o names, for what is made from a recording. */
#pragma once

#include "cli/input.h"
#include "export/outlet.h"

/* Write to `out`. It must not move once open. */
struct output_file {
    struct outlet out;
    int fd;
    const char *name;
    uint64_t size;
};

static inline bool is_standard_output(const char *path)
{
    return !path || !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

/* The file is private, and one that had its name becomes NAME.old. `input` is never replaced. */
MUST_USE struct usp_error *output_file_open(struct output_file *file, const char *path,
                                            const struct input *input);
/* Takes the outcome of the writing, and writes the rest. A reader that has gone is no error. */
MUST_USE struct usp_error *output_file_close(struct output_file *file, struct usp_error *outcome);
