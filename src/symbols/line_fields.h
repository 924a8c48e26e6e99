/* The fields of a line in kallsyms or a perf map, which is not NUL-terminated. */
#pragma once

#include "base/macros.h"

/* Reads up to 16 digits, after an optional "0x", and moves `*text` past them. */
static inline bool take_hex(const char **text, const char *end, uint64_t *value)
{
    const char *next = *text;
    if (end - next > 2 && next[0] == '0' && (next[1] | 0x20) == 'x')
        next += 2;
    const char *first = next;
    uint64_t sum = 0;
    for (; next < end; next++) {
        unsigned digit = (uint8_t)*next - '0', letter = ((uint8_t)*next | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            break;
        sum = sum << 4 | (digit > 9 ? letter + 10 : digit);
    }
    *text = next;
    *value = sum;
    return next > first && next - first <= 16;
}

/* Moves `*text` past spaces and tabs, and says whether there were any. */
static inline bool take_blanks(const char **text, const char *end)
{
    const char *first = *text;
    while (*text < end && (**text == ' ' || **text == '\t'))
        ++*text;
    return *text > first;
}

/* Where the text of a line starts and ends, without a byte order mark or a carriage return. */
static inline void trim_line(const char **text, const char **end)
{
    if (*end - *text >= 3 && !__builtin_memcmp(*text, "\xef\xbb\xbf", 3))
        *text += 3;
    take_blanks(text, *end);
    while (*end > *text && ((*end)[-1] == '\r' || (*end)[-1] == ' ' || (*end)[-1] == '\t'))
        --*end;
}
