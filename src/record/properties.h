/* Stores what a recording says about its machine and its settings. */
#pragma once

#include "record/recorder.h"

/* `now` is the present on the recording's clock. */
MUST_USE struct usp_error *describe_recording(struct spool_source *source,
                                              const struct recorder_options *options,
                                              enum unwinder unwinder, uint64_t now);
