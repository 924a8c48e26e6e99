/* export --every: one pprof file for each interval, from recordings or from a live source. */
#pragma once

#include "cli/input.h"
#include "cli/source_options.h"

struct series_options {
    uint64_t interval; /* ns; 0 without --every */
    struct source_options source;
    struct nats_access nats;
};

/* Writes OUTPUT.TIME for each interval, and prints each name once its file is whole. */
MUST_USE struct usp_error *export_series(const struct series_options *options,
                                         const struct input_options *input,
                                         const struct filter *filter, const char *output,
                                         struct invocation *invocation);
