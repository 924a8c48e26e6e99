/* How the timeline changes an image. Everyone else reads images through timeline.h. */
#pragma once

#include "model/timeline.h"

/* Starts with the mappings that `parent`, if any, had at `time`, and takes over `older`. */
MUST_USE struct image *image_new(struct image *older, const struct image *parent, uint64_t time,
                                 uint64_t version);
void image_free_chain(struct image *newest);
/* The image of the chain that was in force at `time`. */
const struct image *image_at(const struct image *newest, uint64_t time);
/* Clears the mapping's range, then fills it if `is_mapped`. */
MUST_USE struct usp_error *image_change(struct image *image, const struct mapping *mapping,
                                        bool is_mapped, uint64_t time, uint64_t version);
void image_forget(struct image *newest, uint64_t time);
