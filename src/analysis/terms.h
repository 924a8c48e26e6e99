/* Whether a name is among those that a filter lists, as in "cc1,as" or "lib*.so". */
#pragma once

#include "analysis/filter.h"

bool term_matches(const char *term, const char *text);
/* These are true of everything if there are no terms. */
bool terms_match(const filter_terms *terms, const char *text);
/* `labels` has a line for each, or is NULL. */
bool terms_match_label(const filter_terms *terms, const char *labels);
/* By the file's name or path, or by the name of a kernel module; perf's spellings too. */
bool terms_match_binary(const filter_terms *terms, const struct function *function);
/* By the full name, or without parameters as perf has it, or as short as a terminal shows it. */
MUST_USE struct usp_error *terms_match_function(const filter_terms *terms,
                                                const struct function *function, bool *matches);
