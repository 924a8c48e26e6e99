/* Frames and events that text gives by name, and the writing of samples that have them. */
#pragma once

#include "base/intern.h"
#include "import/job.h"

/* Zeroed but for `job`, then opened. */
struct named_output {
    struct import_job *job;
    struct spool_writer *writer;
    struct intern_table events, modules, functions, places;
    VECTOR(uint64_t) next_offsets; /* by function */
    VECTOR(struct frame) frames;   /* by place */
    struct buffer key;
    uint64_t next_flush;
};

/* Takes over the job's tick, to flush. */
MUST_USE struct usp_error *named_output_open(struct named_output *output);
void named_output_free(struct named_output *output);
MUST_USE struct usp_error *named_output_flush(struct named_output *output);

/* Sets `event->id`, and defines the event if its name is new. */
MUST_USE struct usp_error *named_output_event(struct named_output *output,
                                              struct event_info *event);
/* `positions` are innermost first, and all have a function. `module` may be NULL. */
MUST_USE struct usp_error *named_output_frame(struct named_output *output, const char *module,
                                              const struct source_position *positions, size_t count,
                                              struct frame *frame);
/* `weight` is how many samples it stands for. */
MUST_USE struct usp_error *named_output_write(struct named_output *output,
                                              const struct sample *sample, uint64_t weight);

/* Whether `name` is unspool's own "[truncated: REASON]". */
bool parse_truncation_mark(const char *name, enum stack_status *status);
