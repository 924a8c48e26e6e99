/* Names for the offsets that occur. Offsets here are lookup offsets: see frame_lookup_offset. */
#pragma once

#include "base/error.h"

/* A later definition with the same start replaces an earlier one. */
struct function_symbol {
    uint32_t binary;
    uint64_t start, size;
    const char *name;   /* demangled in full; NULL for a range known only from CFI */
    const char *module; /* a kernel module's name, or NULL */
    bool is_idle;       /* the kernel's idle loop */
};

struct source_position {
    const char *function; /* NULL for the function_symbol's name */
    const char *file;     /* or NULL */
    uint32_t line;        /* or 0 */
};

/* Where one offset is in the source: innermost first, all but the last inlined. */
struct source_chain {
    uint32_t binary;
    uint64_t offset;
    uint32_t length;
    const struct source_position *positions;
};

/* Takes names from any thread. */
struct symbol_sink {
    struct usp_error *(*function)(void *context, const struct function_symbol *function);
    struct usp_error *(*chain)(void *context, const struct source_chain *chain);
    /* Where a binary's names came from, or why it has none, in a few words. */
    struct usp_error *(*provenance)(void *context, uint32_t binary, const char *text);
    void *context;
};
