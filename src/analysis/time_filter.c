#include "analysis/time_filter.h"

#include "base/clock.h"
#include "base/quantity.h"

struct bound {
    bool is_given, is_relative;
    uint64_t ns;
};

static struct usp_error *refuse(const char *text)
{
    return error_new(USP_ERROR_USAGE,
                     "--time: '%s' is no range; write START,END in seconds, as in 1.5,3 or ,200ms, "
                     "or shares, as in 10%%-20%%",
                     text);
}

static uint64_t at_share(struct time_range recorded, double percent)
{
    if (percent >= 100)
        return UINT64_MAX;
    return recorded.first +
           (uint64_t)((long double)(recorded.last - recorded.first) * percent / 100);
}

static bool parse_shares(const char *text, struct time_range recorded, uint64_t *from,
                         uint64_t *until)
{
    char *end;
    double first = strtod(text, &end), second = 0;
    if (end == text || *end++ != '%')
        return false;
    char separator = *end;
    if (separator) {
        const char *start = end + 1;
        second = strtod(start, &end);
        if (end == start || strcmp(end, separator == '/' ? "" : "%") != 0 ||
            !strchr("-,/", separator))
            return false;
    }
    double low = !separator ? 0 : separator == '/' ? first * (second - 1) : first;
    double high = !separator ? first : separator == '/' ? first * second : second;
    if (!(low >= 0 && low < high && low < 100))
        return false;
    *from = at_share(recorded, low);
    *until = at_share(recorded, high);
    return true;
}

static bool parse_bound(const char *text, size_t length, struct bound *bound)
{
    char copy[64];
    *bound = (struct bound){.is_given = length, .is_relative = length && *text == '+'};
    if (length >= sizeof(copy))
        return false;
    snprintf(copy, sizeof(copy), "%.*s", (int)length, text);
    return !length ||
           !error_discard(parse_duration(copy + bound->is_relative, NS_PER_SECOND, &bound->ns));
}

static uint64_t place(struct bound bound, bool counts_from_start, uint64_t start)
{
    return bound.is_relative || counts_from_start ? bound.ns + MIN(start, ~bound.ns) : bound.ns;
}

struct usp_error *parse_time_filter(const char *text, struct time_range recorded, uint64_t *from,
                                    uint64_t *until)
{
    if (strchr(text, '%'))
        return parse_shares(text, recorded, from, until) ? NULL : refuse(text);
    const char *separator = strpbrk(text, ",-");
    struct bound start, end;
    if (!separator || !parse_bound(text, separator - text, &start) ||
        !parse_bound(separator + 1, strlen(separator + 1), &end))
        return refuse(text);
    bool counts_from_start = MAX(start.ns, end.ns) < recorded.first;
    *from = start.is_given ? place(start, counts_from_start, recorded.first) : 0;
    *until = end.is_given ? place(end, counts_from_start, recorded.first) : UINT64_MAX;
    if (*from >= *until)
        return error_new(USP_ERROR_USAGE, "--time: the end of '%s' is not after its start", text);
    return NULL;
}
