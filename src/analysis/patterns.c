#include "analysis/patterns.h"

struct usp_error *pattern_compile(struct pattern *pattern, const char *text, const char *option)
{
    int code = regcomp(&pattern->compiled, text, REG_EXTENDED | REG_NOSUB);
    if (code == REG_ESPACE)
        return error_memory();
    if (code) {
        char reason[128];
        regerror(code, &pattern->compiled, reason, sizeof(reason));
        return error_new(USP_ERROR_USAGE,
                         "--%s: '%s' is no regular expression (%s); put \\ before any of "
                         "( [ { * + ? that is part of the name",
                         option, text, reason);
    }
    pattern->text = text;
    return NULL;
}

bool pattern_matches(const struct pattern *pattern, const char *name)
{
    /* A name pasted from a report, such as libc.so.6+0x1230, means itself. */
    return !strcmp(pattern->text, name) || !regexec(&pattern->compiled, name, 0, NULL, 0);
}

void pattern_free(struct pattern *pattern)
{
    if (pattern->text)
        regfree(&pattern->compiled);
}

struct patterns {
    size_t focus_count, count;
    struct pattern items[];
};

DEFINE_AUTO(patterns, patterns_free)

struct usp_error *patterns_new(const struct filter *filter, struct patterns **made)
{
    size_t count = filter->focus.count + filter->ignore.count;
    AUTO(patterns) *patterns = calloc(1, sizeof(*patterns) + count * sizeof(struct pattern));
    TRY_ALLOC(patterns);
    patterns->focus_count = filter->focus.count;
    vector_each(term, &filter->focus)
        TRY(pattern_compile(&patterns->items[patterns->count++], *term, "focus"));
    vector_each(term, &filter->ignore)
        TRY(pattern_compile(&patterns->items[patterns->count++], *term, "ignore"));
    *made = TAKE(patterns);
    return NULL;
}

void patterns_free(struct patterns *patterns)
{
    for (size_t i = 0; patterns && i < patterns->count; i++)
        pattern_free(&patterns->items[i]);
    free(patterns);
}

unsigned patterns_match(const struct patterns *patterns, const char *name)
{
    unsigned matches = 0;
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(&patterns->items[i], name))
            matches |= i < patterns->focus_count ? MATCHES_FOCUS : MATCHES_IGNORE;
    return matches;
}
