#include "base/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"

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
