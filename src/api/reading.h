/* What reading and exporting share. */
#pragma once

#include "analysis/filter.h"

struct usp_recording {
    struct recording *recording;
    char *name;
    struct usp_error *import_damage; /* or NULL */
};

/* Empty, to take chunks. */
MUST_USE struct usp_error *make_recording(const char *name, struct usp_recording **recording);
DEFINE_AUTO(usp_recording, usp_recording_free)

/* USP_ERROR_DAMAGED if what was read so far was not whole. */
MUST_USE struct usp_error *check_whole(struct usp_recording *recording);

/* The filter borrows the strings, and is freed even after a failure. */
MUST_USE struct usp_error *read_filter(const struct usp_filter *given, struct filter *filter);
void free_filter(struct filter *filter);
