/* A sample and its stack, as every source produces them. Pointers are borrowed for one call. */
#pragma once

#include "base/macros.h"
#include "model/stack_status.h"

/* The binary of an address that lies in no known mapping. It is never defined. */
#define BINARY_UNKNOWN 0
#define CPU_UNKNOWN (-1)
#define MAX_STACK_DEPTH 65535

struct frame {
    uint64_t offset;    /* what it counts from depends on the binary's kind */
    uint32_t binary;    /* binary_info.id */
    uint32_t is_return; /* 1 for a return address, 0 for an interrupted instruction */
};

/* A return address may already belong to the next line or function, so look one byte back. */
static inline uint64_t frame_lookup_offset(const struct frame *frame)
{
    return frame->offset - frame->is_return;
}

/* Who ran, under the names that it had at the time. */
struct thread_info {
    int32_t pid, tid;
    const char *comm;
    const char *process_name; /* the main thread's comm */
    const char *labels;       /* "key=value" lines set by the program itself, or NULL */
};

/* Why a thread was not running; anything but WAIT_NONE belongs to an EVENT_OFF_CPU span. */
enum wait_state {
    WAIT_NONE = 0,
    WAIT_SLEEPING = 1,
    WAIT_IO = 2,
    WAIT_PREEMPTED = 3,
};

struct sample {
    uint32_t event;  /* event_info.id */
    int32_t cpu;     /* or CPU_UNKNOWN */
    uint64_t time;   /* ns; the start of a span */
    uint64_t period; /* events that this sample stands for; the length of a span in ns */
    struct thread_info thread;
    enum stack_status status;
    enum wait_state wait;
    bool is_idle;
    uint32_t depth;
    const struct frame *frames; /* innermost first, kernel before user */
    struct bytes extra;         /* the fields in event_info.extra_fields */
};
