/* Whether a stack is whole, or why not. Shared with BPF; the numbers are stored in recordings. */
#pragma once

enum stack_status {
    STACK_COMPLETE = 0,
    STACK_KERNEL_ONLY = 1, /* the task has no user stack */
    STACK_AS_GIVEN = 2,    /* from a tool that does not say whether its stacks are whole */

    STACK_MAX_DEPTH = 3,
    STACK_NO_UNWIND_INFO = 4,
    STACK_UNSUPPORTED_RULE = 5,
    STACK_UNREADABLE = 6,
    STACK_BAD_RETURN_ADDRESS = 7,
    STACK_MISSING_BINARY = 8,
    STACK_PARKING_FULL = 9,
    STACK_COPY_TOO_SHORT = 10,
    STACK_UNSUPPORTED_ABI = 11,
    STACK_URETPROBE = 12,
    STACK_FRAME_POINTER = 13,
    STACK_NOT_RECORDED = 14,
    STACK_UNKNOWN_MAPPINGS = 15,
    STACK_MALFORMED_BINARY = 16,
    STACK_TABLE_SPACE = 17,
    STACK_PARKED_IN_PART = 18,
    STACK_STATUS_COUNT
};

static inline _Bool stack_is_truncated(enum stack_status status)
{
    return status >= STACK_MAX_DEPTH;
}

/* One word, as in `[truncated: max-depth]`; "unknown" for a number from a later version. */
const char *stack_status_name(enum stack_status status);
/* What happened and what to do about it, in one sentence. */
const char *stack_status_advice(enum stack_status status);
