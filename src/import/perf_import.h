#pragma once

#include "import/input.h"
#include "perfdata/file.h"

/* Faults go to the job's faults; an error of the input's stream is left there. */
MUST_USE struct usp_error *import_perf(struct import_job *job, struct opened_input *input);
