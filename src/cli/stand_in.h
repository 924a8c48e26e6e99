/* Lets commands that pass chunks along take whatever `import` reads. */
#pragma once

#include "cli/symbol_options.h"

/* A recording in memory, which can be opened by `path`. */
struct stand_in {
    int fd;
    char path[32];
};

#define NO_STAND_IN ((struct stand_in){.fd = -1})

/*
 * Imports `*path` if it is a file, a folder or "-" but no recording, and points it at the stand-in.
 * That is unfinished if the input is damaged.
 */
MUST_USE struct usp_error *stand_in_for(struct stand_in *stand_in,
                                        const struct symbol_options *symbols, const char **path);
/* What has opened it by then can go on reading. */
void stand_in_close(struct stand_in *stand_in);
