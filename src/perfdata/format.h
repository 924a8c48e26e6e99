/* The numbers of perf.data that the kernel's header lacks. */
#pragma once

#include <linux/perf_event.h>

#include "base/macros.h"

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SWAPPED "2ELIFREP"
#define PERF_MAGIC_SIZE 8
#define PERF_PIPE_HEADER_SIZE 16
#define PERF_FILE_HEADER_SIZE 104
#define PERF_FEATURE_BITS 256
#define RECORD_HEADER_SIZE 8
#define RECORD_MAX_SIZE UINT16_MAX
#define AUXTRACE_RECORD_SIZE 48
/* In MMAP2 and in FEATURE_BUILD_ID, a field of 24 bytes holds an ID of up to 20. */
#define BUILD_ID_FIELD_SIZE 24
#define STORED_BUILD_ID_SIZE 20
#define KERNEL_MAP_NAME "[kernel.kallsyms]"

enum {
    RECORD_CALLCHAIN_DEFERRED = 22,
    /* From here on, records are written by perf and have no trailer. */
    RECORD_ATTR = 64,
    RECORD_EVENT_TYPE = 65,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_ID_INDEX = 69,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_AUXTRACE_ERROR = 72,
    RECORD_EVENT_UPDATE = 78,
    RECORD_TIME_CONV = 79,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_LAST_KNOWN = 86,
    /* Android's simpleperf keeps the high half of these records' sizes in `misc`. */
    RECORD_SIMPLEPERF_FIRST = 32769,
    RECORD_SIMPLEPERF_SYMBOL = 32771,
    RECORD_SIMPLEPERF_SPLIT = 32772,
    RECORD_SIMPLEPERF_SPLIT_END = 32773,
    RECORD_SIMPLEPERF_EVENT_ID = 32774,
    RECORD_SIMPLEPERF_UNWINDING_RESULT = 32776,
    RECORD_SIMPLEPERF_TRACING_DATA = 32777,
    RECORD_SIMPLEPERF_LAST = 33023, /* with room to grow */
};

enum {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CPU_COUNTS = 7,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_AUX_INDEX = 18,
    FEATURE_DIRECTORY = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_WALL_CLOCK = 29,
    FEATURE_SIMPLEPERF_FIRST = 128,
    FEATURE_SIMPLEPERF_META_INFO = 129,
};

/* In a call chain, values from this one up say whose the next addresses are. */
#define CONTEXT_FIRST ((uint64_t)PERF_CONTEXT_MAX)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

#define EVENT_UPDATE_NAME 2              /* a kind of RECORD_EVENT_UPDATE */
#define BRANCH_HAS_COUNTERS (1ULL << 19) /* in branch_sample_type */
#define MISC_BUILD_ID_SIZE (1U << 15)    /* in an entry of FEATURE_BUILD_ID */

/* A property of a source: its carried features, and records of unknown layout, are big-endian. */
#define PROPERTY_PERF_BIG_ENDIAN "perf_big_endian"

/* simpleperf and hiperf keep symbol tables and command lines in features of their own. */
static inline bool feature_is_private(uint32_t feature)
{
    return feature == FEATURE_COMMAND_LINE || feature >= FEATURE_SIMPLEPERF_FIRST;
}
