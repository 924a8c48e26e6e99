/* The lines of one sample in `perf script`'s form. */
#pragma once

#include "base/arena.h"
#include "export/script.h"
#include "export/trace_layouts.h"

struct script_printer {
    const struct script_options *options;
    struct outlet *out;
    uint64_t time_origin;
    size_t event_width;
    struct trace_layouts layouts;
    struct map print_formats; /* struct trace_node by tracepoint */
    struct arena arena;
    struct buffer text;
};

/* What every line starts with. */
struct line_start {
    const struct recorded_source *source;
    const char *comm;
    int32_t pid, tid, cpu;
    uint64_t time;
    const struct recorded_sample *sample; /* or NULL */
};

void script_put_start(struct script_printer *printer, unsigned fields,
                      const struct line_start *start);
MUST_USE struct usp_error *script_put_sample(struct script_printer *printer,
                                             const struct recorded_sample *sample);
void script_printer_free(struct script_printer *printer);
