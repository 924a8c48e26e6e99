/* The recorded machine, rebuilt from tracking records: its processes, binaries and names. */
#pragma once

#include "import/job.h"
#include "model/timeline.h"
#include "perfdata/records.h"
#include "unwind/table_store.h"

enum recorded_arch {
    ARCH_OTHER,
    ARCH_X86,
    ARCH_ARM,
};

struct pending_change;

/* Zeroed but for the first four fields. */
struct machine {
    struct import_job *job;
    const struct perf_header *header;
    uint64_t recorded_at; /* ns since 1970, or 0 for now */
    const char *kallsyms; /* a copy that came with the recording, or NULL */

    /* Set by machine_start. Workers read them while no change is being applied. */
    enum recorded_arch arch;
    struct timeline *timeline;
    struct binary_set *binaries;
    struct table_store *tables;
    struct symbolizer *symbolizer;
    uint32_t kernel; /* its binary */

    uint64_t kernel_text;
    struct build_id kernel_build_id;
    VECTOR(struct pending_change *) pending;
    size_t pending_size;
    uint64_t first_pending_moment, change_count;
};

void machine_free(struct machine *machine);

enum record_use {
    RECORD_IS_MALFORMED,
    RECORD_IS_USED_UP, /* the recording's tracking says all that it did */
    RECORD_IS_TO_CARRY,
};

/* Holds what one of the kernel's records changes until machine_advance. `body` has no trailer. */
MUST_USE struct usp_error *machine_read_record(struct machine *machine,
                                               const struct perf_record *record, struct bytes body,
                                               uint64_t time, uint64_t moment,
                                               enum record_use *use);

/* Call it once the header and the kernel's mapping have been read; later calls do nothing. */
MUST_USE struct usp_error *machine_start(struct machine *machine);

static inline bool machine_has_changes(const struct machine *machine, uint64_t until)
{
    return machine->pending.count && machine->first_pending_moment <= until;
}

/* Applies and records the changes up to a moment, in their order. */
MUST_USE struct usp_error *machine_advance(struct machine *machine, uint64_t until);
