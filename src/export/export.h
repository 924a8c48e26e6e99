/* Writes selected samples in another tool's format. A format is one file and one row in export.c.
 */
#pragma once

#include "analysis/filter.h"
#include "export/outlet.h"

struct export_job {
    struct selection *selection;
    struct outlet *out; /* unless the format writes a folder; export_run flushes it */
    const char *folder; /* if it does */
    const char *title;  /* what to call the recording */
    bool shows_tracking;
    const char *bundle; /* perf: a folder for symbol files, or NULL */
    const struct observer *observer;
};

typedef struct usp_error *exporter(const struct export_job *job);

exporter export_folded;
exporter export_jsonl;
exporter export_pprof;
exporter export_ctf;
exporter export_firefox;
exporter export_svg;
exporter export_perf;

struct export_format {
    const char *name;
    exporter *run;
    const char *ending; /* of a file's name that implies this format */
    bool adds_up;       /* so the selection's filter needs `wants_one_scale` */
    bool is_binary;     /* and so not for a terminal */
    bool writes_folder;
};

/* Ends with a zeroed one. */
extern const struct export_format export_formats[];

MUST_USE struct usp_error *export_format_named(const char *name,
                                               const struct export_format **format);
/* NULL if the path's ending implies none. */
const struct export_format *export_format_for_path(const char *path);
/* Appends "a, b or c". */
void put_export_formats(struct buffer *out);

MUST_USE struct usp_error *export_run(const struct export_format *format,
                                      const struct export_job *job);
