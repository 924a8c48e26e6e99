/* What an import keeps without interpreting it. The enum's numbers are stored in recordings. */
#pragma once

#include "base/macros.h"

enum carried_kind {
    CARRIED_RECORD = 0,  /* a perf.data record, whole */
    CARRIED_FEATURE = 1, /* the body of a perf.data header feature */
    CARRIED_AUX = 2,     /* an AUXTRACE record followed by its data; these have their own stream */
};

struct carried {
    enum carried_kind kind;
    uint32_t type; /* perf's number for the record or feature */
    uint64_t time; /* or 0 */
    struct bytes bytes;
};
