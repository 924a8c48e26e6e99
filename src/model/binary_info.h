/* Something that holds code. The enum's numbers are stored in recordings. */
#pragma once

#include "base/macros.h"

#define BUILD_ID_MAX_SIZE 32

struct build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[BUILD_ID_MAX_SIZE];
};

/* Each kind says what a frame's offset is. */
enum binary_kind {
    BINARY_FILE = 0,   /* the offset in the file */
    BINARY_VDSO = 1,   /* the offset in the image */
    BINARY_KERNEL = 2, /* the address; modules and BPF programs included */
    BINARY_JIT = 3,    /* one process's anonymous code: the address, with a version from bit 48 */
    BINARY_NAMED = 4,  /* frames known only by name, from text: a number that has a function */
};

#define JIT_VERSION_SHIFT 48

struct binary_info {
    uint32_t id; /* from 1, within one source */
    enum binary_kind kind;
    const char *path; /* as the process saw it; "[kernel]", "[vdso]", "[jit]" */
    struct build_id build_id;
    /* Offset plus this is the address that nm and objdump show; 0 if unknown. */
    int64_t address_delta;
};
