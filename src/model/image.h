/* How the timeline changes an image. Everyone else reads images through timeline.h. */
#pragma once

#include "model/timeline.h"

/* Starts with the mappings that `parent`, if any, had at `time`. */
MUST_USE struct image *image_new(const struct image *parent, uint64_t time, uint64_t version);
void image_free(struct image *image);
uint64_t image_start_time(const struct image *image);
/* Clears the mapping's range, then fills it if `is_mapped`. */
MUST_USE struct usp_error *image_change(struct image *image, const struct mapping *mapping,
                                        bool is_mapped, uint64_t time, uint64_t version);
void image_forget(struct image *image, uint64_t time);
