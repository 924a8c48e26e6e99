#pragma once

#include "export/perf_survey.h"

/*
 * Fills a folder for `perf report --symfs` with a symbol file for each binary that has frames, and
 * with a kallsyms. A binary that cannot be at its own path there gets another in the survey.
 */
MUST_USE struct usp_error *perf_bundle_write(struct perf_survey *survey, const char *folder);
