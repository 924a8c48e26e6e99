/* Changes to processes and their code. The enum's numbers are stored in recordings. */
#pragma once

#include "base/macros.h"

enum tracking_kind {
    TRACK_FORK = 0, /* a new process if pid == tid, else a new thread */
    TRACK_EXIT = 1, /* of one thread */
    TRACK_COMM = 2,
    TRACK_EXEC = 3, /* sets the comm and empties the address space */
    TRACK_MAP = 4,  /* executable memory, which replaces whatever it overlaps */
    TRACK_UNMAP = 5,
};

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* the frame offset of `start` */
    uint32_t binary;
};

struct tracking {
    enum tracking_kind kind;
    uint64_t time; /* 0 for what was there before the recording */
    int32_t pid, tid;
    int32_t parent_pid, parent_tid; /* FORK */
    const char *comm;               /* COMM, EXEC */
    struct mapping mapping;         /* MAP; start and end for UNMAP */
};
