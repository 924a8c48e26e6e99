/* Numbers and names as people type and read them. */
#pragma once

#include "base/buffer.h"

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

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

/* The length of the well-formed UTF-8 character that starts `text`, or 0. */
size_t utf8_length(const char *text, uint32_t *code_point);
/* Whether a character would move the cursor, break the line or reorder it. */
bool is_control(uint32_t code_point);
/* Appends text with control characters and malformed UTF-8 spelled as \xNN. */
void put_printable(struct buffer *out, const char *text);

/* Keeps the few candidates that are most like a mistyped word. */
struct suggestions {
    const char *typed;
    unsigned count;
    struct {
        unsigned distance;
        char name[160];
    } best[3];
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* Appends "; did you mean a, b or c?", or nothing if no candidate came close. */
void suggestions_put(const struct suggestions *suggestions, struct buffer *out);
