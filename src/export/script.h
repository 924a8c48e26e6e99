/* Events in time order, in the text form of `perf script`. */
#pragma once

#include "analysis/filter.h"
#include "export/outlet.h"
#include "export/script_fields.h"

struct script_options {
    struct script_fields fields;
    uint64_t max_stack; /* 0 for all frames */
    bool has_header, has_only_header;
    bool hides_stacks, shows_nanoseconds, counts_from_start;
    bool shows_losses, shows_throttles, shows_marks, shows_tasks, shows_mappings;
};

/* Leaves the last of it in the outlet. */
MUST_USE struct usp_error *script_write(struct selection *selection,
                                        const struct script_options *options, struct outlet *out);
/* Host, command, events, times and losses, in lines that begin with "#". */
void script_put_header(struct buffer *out, const struct selection *selection);
