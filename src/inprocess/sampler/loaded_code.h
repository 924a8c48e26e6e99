/*
 * The executable segments of the objects that the dynamic linker has loaded, and their rules,
 * straight from the .eh_frame in memory. Safe in a signal handler, but for loaded_code_prepare.
 */
#pragma once

#include "inprocess/sampler/own_maps.h"
#include "unwind/rule.h"

/* What tells an object from the next one that is loaded in its place. All zero for none. */
struct object_identity {
    uint64_t start, end, eh_frame_header;
    const struct link_map *link_map;
};

struct loaded_code {
    uint64_t start, end;
    struct object_identity object;
    uint64_t fingerprint_address; /* of the build ID; 0 to go by the object's name */
    uint64_t fingerprint;
    bool is_permanent;        /* nothing can unload it */
    struct bytes cfi_segment; /* the one that holds .eh_frame_hdr */
};

/* False if the C library cannot find objects without a lock. */
bool loaded_code_prepare(void);

/* `may_be_stray` says that the address came from a frame pointer, so nothing keeps it loaded. */
struct object_identity object_at(uint64_t address, bool may_be_stray);
bool loaded_code_is_in(const struct loaded_code *code, const struct object_identity *object);

/* False if no executable segment of the object holds the address. */
bool loaded_code_describe(const struct object_identity *object, uint64_t address,
                          struct maps_reader *reader, struct loaded_code *code,
                          struct region_message *description);

/* As cfi_rule_at. */
struct rule loaded_code_rule(const struct loaded_code *code, uint64_t address,
                             struct general_rule *general);
