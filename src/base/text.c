#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"

bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

struct usp_error *parse_count(const char *text, uint64_t *count)
{
    char *end;
    errno = 0;
    *count = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return error_new(USP_ERROR_USAGE, "'%s' is not a whole number", text);
    return NULL;
}

struct unit {
    const char *name;
    uint64_t scale;
};

/* Not strtod, whose decimal point follows the locale and whose precision is too low. */
static bool parse_scaled(const char *text, const struct unit *units, uint64_t *value)
{
    unsigned __int128 digits = 0, divisor = 1;
    unsigned digit_count = 0;
    for (bool in_fraction = false;; text++) {
        if (*text == '.' && !in_fraction) {
            in_fraction = true;
        } else if (isdigit((unsigned char)*text) && digit_count++ < 24) {
            digits = digits * 10 + (*text - '0');
            divisor *= in_fraction ? 10 : 1;
        } else {
            break;
        }
    }
    while (units->name && strcasecmp(text, units->name) != 0)
        units++;
    unsigned __int128 scaled = digits * units->scale / divisor;
    *value = scaled;
    return digit_count && units->name && scaled <= INT64_MAX;
}

struct usp_error *parse_duration(const char *text, uint64_t unit_ns, uint64_t *ns)
{
    const struct unit units[] = {
        {"", unit_ns},
        {"ns", 1},
        {"us", NS_PER_US},
        {"ms", NS_PER_MS},
        {"s", NS_PER_SECOND},
        {"m", 60 * NS_PER_SECOND},
        {"min", 60 * NS_PER_SECOND},
        {"h", 3600 * NS_PER_SECOND},
        {0},
    };
    if (!parse_scaled(text, units, ns))
        return error_new(USP_ERROR_USAGE, "'%s' is not a time; write it like 2.5s or 200ms", text);
    return NULL;
}

struct usp_error *parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},          {"B", 1},        {"K", 1 << 10},   {"KB", 1 << 10},
        {"KiB", 1 << 10}, {"M", 1 << 20},  {"MB", 1 << 20},  {"MiB", 1 << 20},
        {"G", 1 << 30},   {"GB", 1 << 30}, {"GiB", 1 << 30}, {0},
    };
    if (!parse_scaled(text, units, bytes))
        return error_new(USP_ERROR_USAGE, "'%s' is not a size; write it like 64K or 1.5G", text);
    return NULL;
}

struct short_text format_count(uint64_t count)
{
    char digits[21];
    struct short_text result = {0};
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}

struct short_text format_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "kB", "MB", "GB", "TB"};
    struct short_text result;
    double value = bytes;
    size_t unit = 0;
    for (; value >= 999.95 && unit + 1 < ARRAY_SIZE(names); unit++)
        value /= 1000;
    snprintf(result.text, sizeof(result.text), "%.*f %s", unit ? 1 : 0, value, names[unit]);
    return result;
}

size_t utf8_length(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *code_point = value;
    bool is_surrogate = value >= 0xd800 && value < 0xe000;
    return value < smallest[length] || value > 0x10ffff || is_surrogate ? 0 : length;
}

bool is_control(uint32_t code_point)
{
    bool breaks_or_reorders = (code_point >= 0x2028 && code_point <= 0x202e) ||
                              (code_point >= 0x2066 && code_point <= 0x2069);
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) || breaks_or_reorders;
}

void put_printable(struct buffer *out, const char *text)
{
    while (*text) {
        size_t plain = 0, length;
        uint32_t code_point;
        while ((length = utf8_length(text + plain, &code_point)) && !is_control(code_point))
            plain += length;
        buffer_put(out, text, plain);
        text += plain;
        if (*text)
            buffer_printf(out, "\\x%02x", (uint8_t)*text++);
    }
}

/* Edits between the first 63 letters of two words, ignoring case. */
static unsigned edit_distance(const char *a, const char *b)
{
    unsigned row[64];
    size_t a_length = strnlen(a, 63), b_length = strnlen(b, 63);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        unsigned diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            unsigned replaced = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]));
            unsigned shifted = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, shifted);
        }
    }
    return row[b_length];
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
    unsigned distance = edit_distance(suggestions->typed, candidate);
    if (distance > 1 + strlen(suggestions->typed) / 3 && !strstr(candidate, suggestions->typed))
        return;
    unsigned place = 0;
    for (; place < suggestions->count && suggestions->best[place].distance <= distance; place++)
        if (!strcmp(suggestions->best[place].name, candidate))
            return;
    if (place == ARRAY_SIZE(suggestions->best))
        return;
    suggestions->count = MIN(suggestions->count + 1, ARRAY_SIZE(suggestions->best));
    for (unsigned i = suggestions->count - 1; i > place; i--)
        suggestions->best[i] = suggestions->best[i - 1];
    suggestions->best[place].distance = distance;
    snprintf(suggestions->best[place].name, sizeof(suggestions->best[place].name), "%s", candidate);
}

void suggestions_put(const struct suggestions *suggestions, struct buffer *out)
{
    for (unsigned i = 0; i < suggestions->count; i++) {
        bool is_last = i + 1 == suggestions->count;
        const char *before = !i ? "; did you mean " : is_last ? " or " : ", ";
        buffer_printf(out, "%s%s%s", before, suggestions->best[i].name, is_last ? "?" : "");
    }
}
