/* Regular expressions for the names of functions. */
#pragma once

#include <regex.h>

#include "analysis/filter.h"

/* Zeroed until it is compiled. */
struct pattern {
    const char *text;
    regex_t compiled;
};

/* Borrows `text`. `option` is what messages call it. */
MUST_USE struct usp_error *pattern_compile(struct pattern *pattern, const char *text,
                                           const char *option);
bool pattern_matches(const struct pattern *pattern, const char *name);
void pattern_free(struct pattern *pattern);

enum pattern_match {
    MATCHES_FOCUS = 1,
    MATCHES_IGNORE = 2,
};

/* --focus and --ignore, compiled. Each worker has its own, since regexec takes a lock. */
struct patterns;

MUST_USE struct usp_error *patterns_new(const struct filter *filter, struct patterns **patterns);
void patterns_free(struct patterns *patterns);
unsigned patterns_match(const struct patterns *patterns, const char *name);
