/* Stores the registry's names and lines for the frames that were sampled, and no others. */
#pragma once

#include "base/map.h"
#include "binary/binary_set.h"
#include "spool/writer.h"

/* Zeroed but for the first three. */
struct registered_names {
    struct binary_set *binaries;
    struct spool_source *source;
    bool is_withheld; /* by the symbol policy: only ranges are stored */
    uint32_t binary, last_version;
    struct map places;       /* binary << 32 | version, by the code's serial */
    struct map lined_frames; /* a set */
};

void registered_names_free(struct registered_names *names);

/* Moves a frame of generated code into a binary of its own, if the registry knows the code. */
MUST_USE struct usp_error *registered_names_apply(struct registered_names *names,
                                                  struct frame *frame, uint64_t time,
                                                  bool *is_known);
/* No sample from before `time` is still to come. */
void registered_names_forget(struct registered_names *names, uint64_t time);
