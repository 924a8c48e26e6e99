#include "events/terms.h"

#include "base/quantity.h"
#include "base/suggestions.h"
#include "events/generic.h"

struct term {
    const char *name;
    const char *value; /* NULL if there is no "=" */
};

struct term_list {
    char *text;
    VECTOR(struct term) terms;
};

static void term_list_free(struct term_list *list)
{
    free(list->text);
    vector_free(&list->terms);
}

static struct usp_error *split_terms(const char *text, struct term_list *list)
{
    TRY_ALLOC(list->text = strdup(text));
    for (char *next = list->text; *next;) {
        struct term term = {.name = next + strspn(next, " ")};
        next += strcspn(next, "=,");
        if (*next == '=') {
            *next++ = '\0';
            char *closing = *next == '\'' ? strchr(next + 1, '\'') : NULL;
            term.value = next + (closing != NULL);
            if (closing) {
                *closing = '\0';
                next = closing + 1;
            } else {
                next += strcspn(next, ",");
            }
        }
        if (*next == ',')
            *next++ = '\0';
        else if (*next)
            return error_new(USP_ERROR_USAGE, "a comma is missing before %s", next);
        if (!*term.name)
            return error_new(USP_ERROR_USAGE, "a term has no name; write them like /a=1,b=2/");
        TRY_ALLOC(vector_push(&list->terms, term));
    }
    return NULL;
}

static struct usp_error *term_number(const struct term *term, uint64_t *number)
{
    *number = 1;
    struct usp_error *error = term->value ? parse_count(term->value, number) : NULL;
    return error ? error_wrap(error, "%s", term->name) : NULL;
}

static struct usp_error *set_rate(struct event_spec *spec, const struct term *term)
{
    uint64_t number;
    TRY(term_number(term, &number));
    if (!term->value || !number || number > INT64_MAX)
        return error_new(USP_ERROR_USAGE, "%s needs a number above 0, as in %s=1000", term->name,
                         term->name);
    spec->attr.freq = !strcmp(term->name, "freq");
    spec->attr.sample_period = number;
    return NULL;
}

static struct usp_error *set_name(struct event_spec *spec, const struct term *term)
{
    if (!term->value || !*term->value)
        return error_new(USP_ERROR_USAGE, "name needs a value, as in name=misses");
    free(spec->name);
    TRY_ALLOC(spec->name = strdup(term->value));
    return NULL;
}

static struct usp_error *refuse_term(const struct pmu *pmu, const struct term *term)
{
    CLEANUP(name_list_free) name_list known = {0};
    CLEANUP(buffer_free) struct buffer hint = {0};
    if (pmu) {
        TRY(folder_list(pmu->folder, "format", &known));
        vector_each(name, &known)
            buffer_printf(&hint, "%s, ", *name);
        TRY(pmu_event_names(pmu, &known));
    }
    struct suggestions suggestions = {.typed = term->name};
    vector_each(name, &known)
        suggestions_offer(&suggestions, *name);
    if (!suggestions.count)
        return error_new(USP_ERROR_NOT_FOUND,
                         "no term '%s'; use %speriod, freq, name, config, config1 or config2",
                         term->name, buffer_text(&hint));
    hint.size = 0;
    suggestions_put(&suggestions, &hint);
    return error_new(USP_ERROR_NOT_FOUND, "no term or event '%s'%s", term->name,
                     buffer_text(&hint));
}

static struct usp_error *apply_term(struct event_spec *spec, const struct pmu *pmu,
                                    const struct term *term)
{
    if (!strcmp(term->name, "period") || !strcmp(term->name, "freq"))
        return set_rate(spec, term);
    if (!strcmp(term->name, "name"))
        return set_name(spec, term);
    /* Every event has whole stacks, so what perf is told about them can be left in place. */
    if (!strcmp(term->name, "call-graph") || !strcmp(term->name, "stack-size"))
        return NULL;
    uint64_t number = 0;
    AUTO(usp_error) *not_a_number = term_number(term, &number);
    __u64 *word = attr_config_word(&spec->attr, term->name, strlen(term->name));
    bool found = word != NULL;
    if (word)
        *word = number;
    else if (pmu)
        TRY(pmu_set_field(pmu, term->name, not_a_number ? 0 : number, &spec->attr, &found));
    if (found)
        return TAKE(not_a_number);
    if (!pmu || term->value || !parse_raw_code(term->name, &number))
        return refuse_term(pmu, term);
    spec->attr.config = number;
    return NULL;
}

static bool has_term(const struct term_list *list, const char *name)
{
    vector_each(term, &list->terms)
        if (!strcmp(term->name, name))
            return true;
    return false;
}

/* Applies `name` if it is an event of the PMU. `given` must fill in what that leaves open. */
static struct usp_error *apply_named_event(struct event_spec *spec, const struct pmu *pmu,
                                           const char *name, const struct term_list *given,
                                           bool *found)
{
    AUTO_FREE char *text = NULL;
    TRY(pmu_event_terms(pmu, name, &text));
    if (!text) {
        struct perf_event_attr generic = {0};
        *found = pmu->is_core && generic_event_find(name, &generic) &&
                 (generic.type == PERF_TYPE_HARDWARE || generic.type == PERF_TYPE_HW_CACHE);
        if (*found) {
            spec->attr.type = generic.type;
            spec->attr.config = generic.config;
        }
        return NULL;
    }
    *found = true;
    CLEANUP(term_list_free) struct term_list list = {0};
    TRY(split_terms(text, &list));
    vector_each(term, &list.terms) {
        if (!term->value || strcmp(term->value, "?") != 0)
            TRY(apply_term(spec, pmu, term));
        else if (!has_term(given, term->name))
            return error_new(USP_ERROR_USAGE, "a value is missing; write %s/%s,%s=NUMBER/",
                             pmu->name, name, term->name);
    }
    return NULL;
}

struct usp_error *apply_terms(struct event_spec *spec, const struct pmu *pmu, const char *terms)
{
    CLEANUP(term_list_free) struct term_list list = {0};
    TRY(split_terms(terms, &list));
    /* Named events go first, so that the other terms override them wherever they stand. */
    AUTO_VECTOR(struct term) others = {0};
    vector_each(term, &list.terms) {
        bool found = false;
        const char *name = !term->value                   ? term->name
                           : !strcmp(term->name, "event") ? term->value
                                                          : NULL;
        if (pmu && name)
            TRY(apply_named_event(spec, pmu, name, &list, &found));
        if (!found)
            TRY_ALLOC(vector_push(&others, *term));
    }
    vector_each(term, &others)
        TRY(apply_term(spec, pmu, term));
    return NULL;
}

bool looks_like_modifiers(const char *text)
{
    return !text[strspn(text, "ukhIGHpPDeSWb")];
}

struct usp_error *apply_modifiers(struct event_spec *spec, const char *letters)
{
    struct perf_event_attr *attr = &spec->attr;
    size_t understood = strspn(letters, "ukhIGHpPDe");
    if (letters[understood])
        return error_new(USP_ERROR_USAGE,
                         "unspool has no modifier '%s'; use u, k, h, I, G, H, p, P, D or e",
                         letters + understood);
    if (strpbrk(letters, "ukh")) {
        spec->has_explicit_level = true;
        attr->exclude_user = !strchr(letters, 'u');
        attr->exclude_kernel = !strchr(letters, 'k');
        attr->exclude_hv = !strchr(letters, 'h');
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
    }
    attr->exclude_idle = strchr(letters, 'I') != NULL;
    attr->pinned = strchr(letters, 'D') != NULL;
    attr->exclusive = strchr(letters, 'e') != NULL;
    size_t precision = 0;
    for (const char *letter = letters; *letter; letter++)
        precision += *letter == 'p';
    if (precision > 3)
        return error_new(USP_ERROR_USAGE, "the highest precision is :ppp");
    spec->wants_most_precise = strchr(letters, 'P') != NULL;
    attr->precise_ip = spec->wants_most_precise ? 3 : precision;
    return NULL;
}
