/* The running kernel's list. The kernel takes long to make it, so a copy is kept for each boot. */
#pragma once

#include "symbols/kallsyms.h"

/* What is known of the last reading. Zeroed to start. */
struct own_kallsyms {
    bool has_read;
    bool lacks_generated;      /* the copy has no BPF programs or other generated code */
    struct kallsyms generated; /* the user frees it */
    uint64_t modules_hash;
};

/* Replaces `list`, which is empty if it cannot be read. Only the first reading may use the copy. */
MUST_USE struct usp_error *own_kallsyms_read(struct own_kallsyms *own, struct kallsyms *list,
                                             const atomic_bool *stop);
/* Fills `generated` if the list came from the copy, once. */
MUST_USE struct usp_error *own_kallsyms_read_generated(struct own_kallsyms *own,
                                                       const atomic_bool *stop);
/* Whether modules have come or gone since. */
bool own_kallsyms_is_stale(const struct own_kallsyms *own);
