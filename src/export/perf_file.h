/* Shared by the parts of the export to perf.data. */
#pragma once

#include "export/perf_survey.h"
#include "model/timeline.h"
#include "perfdata/header.h"
#include "perfdata/writer.h"

/* One of the kernel's records that an import carried, waiting for its time. */
struct timed_record {
    uint64_t time;
    size_t arrival;
    struct bytes bytes;
};

struct perf_export {
    struct recording *recording;
    struct perf_survey survey;
    struct perf_writer writer;

    /*
     * Carried records refer to the events and ids of their perf.data, and only one file's can be
     * kept. Its events come first, in their order. The source is NULL if there is none.
     */
    const struct recorded_source *origin;
    struct perf_header original;
    bool has_kernel_mapping;
    VECTOR(struct timed_record) timed;
    size_t next_timed;
    struct arena timed_storage;

    struct timeline *timeline; /* what perf has been told; binaries go by their surveyed numbers */
    struct map spaces;         /* struct address_space, by pid */
};

/* perf_header.c */

/* Gives the writer its events and features. */
MUST_USE struct usp_error *perf_export_describe(struct perf_export *export);
/* Ends one of the kernel's records with the fields that `event` asks for. */
MUST_USE struct usp_error *perf_export_end_record(struct perf_export *export, size_t event,
                                                  struct perf_sample trailer);
/* The 24 bytes that hold a build ID in a mapping, or with `size_at` 20 in the header. */
void perf_export_put_build_id(struct buffer *out, const struct build_id *id, size_t size_at);

/* perf_carried.c */

/* Finds `origin`, and reads its events and features. */
MUST_USE struct usp_error *perf_export_read_origin(struct perf_export *export);
/* Writes what perf needs first, AUX data included, and holds the other records for their time. */
MUST_USE struct usp_error *perf_export_start_carried(struct perf_export *export);
MUST_USE struct usp_error *perf_export_carry_before(struct perf_export *export, uint64_t time);

/* perf_processes.c */

MUST_USE struct usp_error *perf_export_map_kernel(struct perf_export *export);
MUST_USE struct usp_error *perf_export_track(struct perf_export *export,
                                             const struct recorded_source *source,
                                             const struct tracking *record);
/* Tells perf the thread's name, unless it knows. */
MUST_USE struct usp_error *perf_export_name_thread(struct perf_export *export,
                                                   const struct thread_info *thread, uint64_t time);
/* Makes up a mapping for the place if the recording has none. */
MUST_USE struct usp_error *perf_export_find_address(struct perf_export *export, int32_t pid,
                                                    uint64_t time,
                                                    const struct surveyed_place *place,
                                                    uint64_t *address);
void perf_export_free_spaces(struct perf_export *export);
