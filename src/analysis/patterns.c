#include "analysis/selection.h"

struct pattern {
    const char *text;
    regex_t compiled;
    enum pattern_match meaning;
};

struct patterns {
    size_t count;
    struct pattern items[];
};

DEFINE_AUTO(patterns, patterns_free)

static struct usp_error *compile(struct patterns *patterns, const filter_terms *terms,
                                 enum pattern_match meaning)
{
    vector_each(term, terms) {
        struct pattern *pattern = &patterns->items[patterns->count];
        int code = regcomp(&pattern->compiled, *term, REG_EXTENDED | REG_NOSUB);
        if (code == REG_ESPACE)
            return error_memory();
        if (code) {
            char reason[128];
            regerror(code, &pattern->compiled, reason, sizeof(reason));
            return error_new(USP_ERROR_USAGE,
                             "--%s: '%s' is no regular expression (%s); put \\ before any of "
                             "( [ { * + ? that is part of the name",
                             meaning == MATCHES_FOCUS ? "focus" : "ignore", *term, reason);
        }
        pattern->text = *term;
        pattern->meaning = meaning;
        patterns->count++;
    }
    return NULL;
}

struct usp_error *patterns_new(const struct filter *filter, struct patterns **made)
{
    size_t count = filter->focus.count + filter->ignore.count;
    AUTO(patterns) *patterns = calloc(1, sizeof(*patterns) + count * sizeof(struct pattern));
    TRY_ALLOC(patterns);
    TRY(compile(patterns, &filter->focus, MATCHES_FOCUS));
    TRY(compile(patterns, &filter->ignore, MATCHES_IGNORE));
    *made = TAKE(patterns);
    return NULL;
}

void patterns_free(struct patterns *patterns)
{
    for (size_t i = 0; patterns && i < patterns->count; i++)
        regfree(&patterns->items[i].compiled);
    free(patterns);
}

unsigned patterns_match(const struct patterns *patterns, const char *name)
{
    unsigned matches = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        const struct pattern *pattern = &patterns->items[i];
        /* A name pasted from a report, such as libc.so.6+0x1230, means itself. */
        if (!strcmp(pattern->text, name) || !regexec(&pattern->compiled, name, 0, NULL, 0))
            matches |= pattern->meaning;
    }
    return matches;
}
