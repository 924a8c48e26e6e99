/* Counts, durations and sizes as people type and read them. */
#pragma once

#include "base/error.h"

/* Decimal, or hexadecimal after "0x". */
MUST_USE struct usp_error *parse_count(const char *text, uint64_t *count);
/* "1.5", "200ms", "2m": units are ns, us, ms, s, m and h, and a bare number counts `unit_ns`. */
MUST_USE struct usp_error *parse_duration(const char *text, uint64_t unit_ns, uint64_t *ns);
/* "4096", "64K", "1.5MiB", "2GB": K, M and G are powers of 1024. */
MUST_USE struct usp_error *parse_size(const char *text, uint64_t *bytes);

/* Returned by value so that `format_count(n).text` can be an argument of printf. */
struct short_text {
    char text[32];
};

struct short_text format_count(uint64_t count); /* 1,234,567 */
struct short_text format_size(uint64_t bytes);  /* 1.2 MB */
