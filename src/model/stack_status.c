#include "model/stack_status.h"

static const struct {
    const char *name, *advice;
} descriptions[STACK_STATUS_COUNT + 1] = {
    [STACK_COMPLETE] = {"complete", "the walk reached the thread's entry"},
    [STACK_KERNEL_ONLY] = {"kernel-only", "the task had no user stack"},
    [STACK_AS_GIVEN] = {"as-given", "the source does not say whether its stacks are whole"},
    [STACK_MAX_DEPTH] =
        {"max-depth",
         "the stack is deeper than the limit; raise --max-depth, or for perf record the sysctl "
         "kernel.perf_event_max_stack"},
    [STACK_NO_UNWIND_INFO] = {"no-unwind-info",
                              "the code has neither CFI nor a frame pointer; build it with "
                              "-fasynchronous-unwind-tables, or have the JIT keep frame pointers"},
    [STACK_UNSUPPORTED_RULE] = {"unsupported-rule",
                                "the code's CFI needs a register or an expression that cannot be "
                                "recovered; simplify its .cfi directives"},
    [STACK_UNREADABLE] = {"unreadable-stack",
                          "the stack page was not in memory; avoid swapping, or check the code's "
                          "CFI if this is frequent"},
    [STACK_BAD_RETURN_ADDRESS] = {"bad-return-address",
                                  "the next return address is not in executable memory; check the "
                                  "CFI of the outermost function shown"},
    [STACK_MISSING_BINARY] = {"missing-binary",
                              "the mapped file could not be opened; keep it in place, or give "
                              "import a copy with --symfs"},
    [STACK_PARKING_FULL] = {"parking-full",
                            "no room was left to hold the stack until its tables were loaded; "
                            "raise --parking or lower -F"},
    [STACK_COPY_TOO_SHORT] = {"copy-too-short",
                              "the stack is larger than the copy taken of it; use --unwind kernel "
                              "or a larger size in --call-graph dwarf,SIZE"},
    [STACK_UNSUPPORTED_ABI] =
        {"unsupported-abi",
         "only x86-64 stacks are walked; build for it, or record with frame pointers"},
    [STACK_URETPROBE] = {"uretprobe", "a return probe had replaced the return address; remove the "
                                      "probe, or use --unwind kernel"},
    [STACK_FRAME_POINTER] = {"frame-pointer",
                             "the chain of frame pointers broke; use --unwind kernel or copy, or "
                             "build with -fno-omit-frame-pointer"},
    [STACK_NOT_RECORDED] = {"not-recorded",
                            "the source holds no call chain; give perf record -g or --call-graph"},
    [STACK_UNKNOWN_MAPPINGS] = {"unknown-mappings",
                                "the process's mappings were lost or too many; raise -m"},
    [STACK_MALFORMED_BINARY] =
        {"malformed-binary", "the file's ELF headers or CFI are damaged; rebuild or reinstall it"},
    [STACK_TABLE_SPACE] = {"table-space",
                           "the file's unwind table did not fit; raise --table-memory"},
    [STACK_PARKED_IN_PART] = {"parked-in-part",
                              "the stack was sampled before its tables were loaded, and was too "
                              "large or scattered to hold whole; record for longer"},
    [STACK_STATUS_COUNT] = {"unknown", "a later version of unspool knows this reason"},
};

static unsigned known(enum stack_status status)
{
    return (unsigned)status < STACK_STATUS_COUNT ? status : STACK_STATUS_COUNT;
}

const char *stack_status_name(enum stack_status status)
{
    return descriptions[known(status)].name;
}

const char *stack_status_advice(enum stack_status status)
{
    return descriptions[known(status)].advice;
}
