#pragma once

#include "base/cursor.h"
#include "model/binary_info.h"

struct build_id_text {
    char text[2 * BUILD_ID_MAX_SIZE + 1];
};

/* In hexadecimal; "" if there is none. */
struct build_id_text build_id_format(const struct build_id *id);

/* False if either is missing. Older perf pads IDs to 20 bytes with zeros, which is allowed for. */
bool build_id_matches(const struct build_id *a, const struct build_id *b);

/* Looks through ELF notes. On success the cursor is just past the ID's last byte. */
bool build_id_from_notes(struct cursor *notes, uint64_t alignment, struct build_id *id);
