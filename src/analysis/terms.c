#include "analysis/terms.h"

#include <fnmatch.h>

#include "symbols/short_name.h"

/* A longer one matches only itself. */
#define MAX_GLOB_SIZE 1024
#define MAX_LABEL_SIZE 1024
#define MAX_MODULE_SIZE 128
#define PERF_KERNEL_NAME "[kernel.kallsyms]"

static bool glob_matches(const char *glob, size_t length, const char *text)
{
    char copy[MAX_GLOB_SIZE];
    if (!strncmp(glob, text, length) && !text[length])
        return true;
    if (length >= sizeof(copy))
        return false;
    *(char *)mempcpy(copy, glob, length) = '\0';
    return !fnmatch(copy, text, 0);
}

/* A term is tried whole, since names may hold commas, and then as a list. */
bool term_matches(const char *term, const char *text)
{
    if (strchr(term, ',') && glob_matches(term, strlen(term), text))
        return true;
    for (size_t length;; term += length + 1) {
        if (glob_matches(term, length = strcspn(term, ","), text))
            return true;
        if (!term[length])
            return false;
    }
}

bool terms_match(const filter_terms *terms, const char *text)
{
    vector_each(term, terms)
        if (term_matches(*term, text))
            return true;
    return !terms->count;
}

bool terms_match_label(const filter_terms *terms, const char *labels)
{
    for (const char *line = labels; terms->count && line && *line;) {
        char label[MAX_LABEL_SIZE];
        size_t length = strcspn(line, "\n");
        snprintf(label, sizeof(label), "%.*s", (int)MIN(length, sizeof(label)), line);
        if (terms_match(terms, label))
            return true;
        line += length + (line[length] != '\0');
    }
    return !terms->count;
}

bool terms_match_binary(const filter_terms *terms, const struct function *function)
{
    const struct recorded_binary *binary = function->binary;
    if (function->module) {
        char bracketed[MAX_MODULE_SIZE];
        snprintf(bracketed, sizeof(bracketed), "[%s]", function->module);
        return terms_match(terms, function->module) || terms_match(terms, bracketed);
    }
    return terms_match(terms, binary->name) || terms_match(terms, binary->info.path) ||
           (binary->info.kind == BINARY_KERNEL && terms_match(terms, PERF_KERNEL_NAME));
}

/* Where the parameters of a C++ name open, or 0. Only qualifiers follow them. */
static size_t parameters_offset(const char *name)
{
    const char *close = strrchr(name, ')');
    if (!close || (close[1] && close[1] != ' '))
        return 0;
    size_t at = close - name;
    for (size_t open = 1; open && at;) {
        at--;
        open += (name[at] == ')') - (name[at] == '(');
    }
    return at;
}

struct usp_error *terms_match_function(const filter_terms *terms, const struct function *function,
                                       bool *matches)
{
    if ((*matches = terms_match(terms, function->name)))
        return NULL;
    CLEANUP(buffer_free) struct buffer name = {0};
    buffer_put(&name, function->name, parameters_offset(function->name));
    *matches = name.size && terms_match(terms, buffer_text(&name));
    name.size = 0;
    put_short_name(&name, function->name);
    *matches |= terms_match(terms, buffer_text(&name));
    return buffer_check(&name);
}
