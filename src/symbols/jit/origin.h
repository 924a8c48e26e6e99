/* Where a process keeps its perf map or jitdump, and whether a file found there is its own. */
#pragma once

#include <limits.h>

#include "binary/binary_set.h"
#include "binary/roots.h"
#include "symbols/jit/record.h"

/* What the processes of one recording share. */
struct jit_places {
    const struct binary_set_options *options;
    int symfs;            /* or -1 */
    struct roots folders; /* keeps a container's /tmp within reach after it has ended */
};

struct jit_origin {
    int32_t pid;
    int32_t inner_pid;   /* as the process knows itself */
    uint32_t users[2];   /* real and for files; ours if the process was not seen alive */
    uint64_t started_at; /* ns since 1970, or 0 */
    bool was_seen_alive;
    uint64_t tmp_folder; /* a key in `folders`, if it was */
    char *dump_path;     /* or NULL */
};

void jit_places_init(struct jit_places *places, const struct binary_set_options *options);
void jit_places_free(struct jit_places *places);

/* Learns what it can while the process lives. */
void jit_origin_init(struct jit_origin *origin, struct jit_places *places,
                     const struct mapped_file *mapped);
/* Whether a mapping is the mark by which a runtime shows where its jitdump is. */
bool is_jitdump_path(const char *path);

struct jit_refusal {
    char text[PATH_MAX + 160];
};

/* A descriptor, or -1. `refusal` is written only for a file that is there but cannot be trusted. */
int jit_origin_open(struct jit_origin *origin, struct jit_places *places, enum jit_kind kind,
                    struct jit_refusal *refusal);
