/*
 * Names the frames that occur, on threads of its own, and hands the names to a sink: functions
 * promptly, inline chains and lines as debug information allows. Any thread may call it.
 */
#pragma once

#include "binary/binary_set.h"
#include "model/sample.h"
#include "model/symbol.h"
#include "symbols/policy.h"

struct symbolizer;

struct symbolizer_options {
    enum symbol_policy policy;
    const char *const *keep_patterns; /* binaries to name in spite of the policy */
    size_t keep_pattern_count;
    const char *kallsyms, *vmlinux; /* or NULL */
    uint64_t kernel_text;           /* the address of _text in the recording, if known */
    const struct observer *observer;
    bool expects_no_kernel_frames;
};

/* The set and the sink outlive the symbolizer. */
MUST_USE struct usp_error *symbolizer_new(const struct symbolizer_options *options,
                                          struct binary_set *binaries, struct symbol_sink sink,
                                          struct symbolizer **symbolizer);
/* Abandons work that is not done. */
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_AUTO(symbolizer, symbolizer_free)

/* Queues frames and returns at once; repeats are cheap. Fits frame_listener.frames. */
MUST_USE struct usp_error *symbolizer_request(void *symbolizer, const struct frame *frames,
                                              size_t count);

enum naming_depth {
    NAMING_FUNCTIONS,
    NAMING_EVERYTHING, /* reports progress if it takes long */
};

/* Waits until the sink has the names of all frames requested so far, or until the deadline. */
MUST_USE struct usp_error *symbolizer_wait(struct symbolizer *symbolizer, enum naming_depth depth,
                                           uint64_t deadline);

/* Takes every executable mapping, to find the process's perf map or jitdump while it lives. */
MUST_USE struct usp_error *symbolizer_saw_mapping(struct symbolizer *symbolizer,
                                                  const struct mapped_file *mapped,
                                                  const struct binary_info *binary);
/* The frame offset for an address in a BINARY_JIT: tells apart the code that it held over time. */
uint64_t symbolizer_jit_offset(struct symbolizer *symbolizer, uint32_t binary, uint64_t address,
                               uint64_t time);
/* Kernel code that appeared while recording, such as a BPF program. */
MUST_USE struct usp_error *symbolizer_add_kernel_symbol(struct symbolizer *symbolizer,
                                                        uint64_t address, uint64_t size,
                                                        const char *name);
