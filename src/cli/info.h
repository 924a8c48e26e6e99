/* The two forms of what `info` prints. */
#pragma once

#include "analysis/survey.h"
#include "cli/input.h"
#include "cli/screen.h"

struct info {
    const struct input *input;
    struct recording *recording;
    struct survey survey;
    struct damage damage;
    uint64_t size; /* of the files, or of their chunks if some came another way */
};

MUST_USE struct usp_error *info_put_text(const struct info *info, struct screen *screen);
MUST_USE struct usp_error *info_put_json(const struct info *info, struct outlet *out);

/* Where the binary's names came from, or that it has none. */
const char *source_of_names(const struct recorded_binary *binary);
/* The kind of chunk, or "unknown" for 0, under which those of later versions are counted. */
const char *stream_name(unsigned kind);
