#pragma once

#include "base/byte_stream.h"
#include "import/job.h"

/*
 * Imports `perf script` text or folded stacks; USP_ERROR_FORMAT for anything else. Faults go to
 * the job's faults; an error of the stream is left there.
 */
MUST_USE struct usp_error *import_text(struct import_job *job, struct byte_stream *stream);
