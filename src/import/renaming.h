/* Copies a recording with the names that can be found now, and without those a policy forbids. */
#pragma once

#include "spool/parser.h"
#include "symbols/symbolizer.h"

struct renaming_options {
    struct binary_set_options binaries;
    struct symbolizer_options symbols; /* `kernel_text` comes from the recording */
};

struct renaming_summary {
    uint64_t added_functions, added_chains, removed_functions;
    struct damage damage;
};

struct renaming;

/*
 * Reads the recording in `fd`, a regular file that outlives the result, and finds whatever can be
 * wrong with the options. Nothing is written yet.
 */
MUST_USE struct usp_error *renaming_new(int fd, const char *name,
                                        const struct renaming_options *options,
                                        struct renaming **renaming);
void renaming_free(struct renaming *renaming);
DEFINE_AUTO(renaming, renaming_free)

/* Call it once. Samples are copied as they are. */
MUST_USE struct usp_error *renaming_run(struct renaming *renaming, struct chunk_sink *sink,
                                        struct renaming_summary *summary);
