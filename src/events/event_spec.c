#include "events/event_spec.h"

#include <ctype.h>
#include <fnmatch.h>
#include <linux/hw_breakpoint.h>

#include "base/quantity.h"
#include "base/suggestions.h"
#include "base/text.h"
#include "events/generic.h"
#include "events/probe.h"
#include "events/terms.h"
#include "events/tracefs.h"
#include "events/trial.h"

/* One event of a list, as HEAD[/TERMS/][:MODIFIERS]. */
struct parts {
    const char *typed;
    char *head;
    const char *terms; /* NULL if there are no slashes */
    const char *modifiers;
};

/* What is looked up once for a whole argument, when first needed. */
struct parser {
    struct event_list *list;
    struct pmu_list pmus;
    bool has_pmus;
    struct tracefs *tracefs;
};

static void parser_free(struct parser *parser)
{
    pmu_list_free(&parser->pmus);
    if (parser->tracefs)
        tracefs_close(parser->tracefs);
}

static struct usp_error *need_pmus(struct parser *parser)
{
    bool had_pmus = parser->has_pmus;
    parser->has_pmus = true;
    return had_pmus ? NULL : pmu_list_read(&parser->pmus, parser->list->sysfs);
}

static struct usp_error *need_tracefs(struct parser *parser)
{
    return parser->tracefs ? NULL : tracefs_open(parser->list->sysfs, &parser->tracefs);
}

/* The spec is in the list at once, so a failure later on has only the list to clean up. */
static struct usp_error *add_spec(struct parser *parser, const char *name, struct event_spec **spec)
{
    struct event_list *list = parser->list;
    if (list->specs.count >= MAX_EVENTS)
        return error_new(USP_ERROR_LIMIT, "a recording holds at most %d events", MAX_EVENTS);
    TRY_ALLOC(vector_resize(&list->specs, list->specs.count + 1));
    *spec = vector_last(&list->specs);
    (*spec)->attr.size = sizeof((*spec)->attr);
    TRY_ALLOC((*spec)->name = strdup(name));
    return NULL;
}

/* For one of several matches, which is named as if it had been typed alone. */
static struct usp_error *add_match(struct parser *parser, const struct parts *parts,
                                   const char *match, struct event_spec **spec)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    buffer_printf(&name, "%s%s", match, parts->typed + strlen(parts->head));
    TRY(add_spec(parser, buffer_text(&name), spec));
    return buffer_check(&name);
}

static struct usp_error *add_site(struct event_spec *spec, const struct pmu *pmu, bool is_hybrid)
{
    struct event_site site = {.core_pmu = is_hybrid ? pmu->type : 0};
    TRY_ALLOC(vector_push(&spec->sites, site));
    if (pmu && pmu->cpus)
        TRY_ALLOC(vector_last(&spec->sites)->cpus = strdup(pmu->cpus));
    return NULL;
}

static struct usp_error *finish_counter(struct event_spec *spec, const struct pmu *pmu,
                                        const struct parts *parts)
{
    if (parts->terms)
        TRY(apply_terms(spec, pmu, parts->terms));
    bool is_clock =
        spec->attr.type == PERF_TYPE_SOFTWARE && (spec->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
                                                  spec->attr.config == PERF_COUNT_SW_TASK_CLOCK);
    spec->kind = is_clock ? EVENT_CLOCK : EVENT_COUNTER;
    return apply_modifiers(spec, parts->modifiers);
}

static struct usp_error *parse_generic(struct parser *parser, const struct parts *parts)
{
    struct event_spec *spec;
    TRY(add_spec(parser, parts->typed, &spec));
    generic_event_find(parts->head, &spec->attr);
    TRY(finish_counter(spec, NULL, parts));
    if (spec->attr.type != PERF_TYPE_SOFTWARE) {
        TRY(need_pmus(parser));
        vector_each(pmu, &parser->pmus.pmus)
            if (pmu->is_core && parser->pmus.core_count > 1)
                TRY(add_site(spec, pmu, true));
    }
    return spec->sites.count ? NULL : add_site(spec, NULL, false);
}

static struct usp_error *fill_pmu_event(struct parser *parser, struct event_spec *spec,
                                        const struct pmu *pmu, const struct parts *parts)
{
    if (pmu->type == PERF_TYPE_TRACEPOINT || pmu->type == PERF_TYPE_BREAKPOINT ||
        !strcmp(pmu->name, "uprobe") || !strcmp(pmu->name, "kprobe"))
        return error_new(USP_ERROR_USAGE, "write such events as SYSTEM:NAME, mem:ADDRESS, "
                                          "uprobe:PATH:FUNCTION or kprobe:FUNCTION");
    spec->attr.type = pmu->type;
    TRY(finish_counter(spec, pmu, parts));
    bool is_generic = spec->attr.type != pmu->type;
    return add_site(spec, pmu, is_generic && parser->pmus.core_count > 1);
}

/* A PMU's event without the PMU: each PMU that has the name gives an event. */
static struct usp_error *parse_named_event(struct parser *parser, const struct parts *parts)
{
    AUTO_VECTOR(const struct pmu *) owners = {0};
    vector_each(pmu, &parser->pmus.pmus) {
        AUTO_FREE char *terms = NULL;
        TRY(pmu_event_terms(pmu, parts->head, &terms));
        if (terms)
            TRY_ALLOC(vector_push(&owners, pmu));
    }
    CLEANUP(buffer_free) struct buffer terms = {0}, name = {0};
    bool has_terms = parts->terms && *parts->terms;
    buffer_printf(&terms, "%s%s%s", parts->head, has_terms ? "," : "",
                  has_terms ? parts->terms : "");
    struct parts spelled_out = {.terms = buffer_text(&terms), .modifiers = parts->modifiers};
    vector_each(owner, &owners) {
        name.size = 0;
        buffer_printf(&name, "%s/%s/%s", (*owner)->name, spelled_out.terms, parts->modifiers);
        struct event_spec *spec;
        TRY(add_spec(parser, owners.count > 1 ? buffer_text(&name) : parts->typed, &spec));
        TRY(fill_pmu_event(parser, spec, *owner, &spelled_out));
    }
    TRY(buffer_check(&terms));
    return buffer_check(&name);
}

static struct usp_error *refuse_name(struct parser *parser, const struct parts *parts)
{
    struct suggestions suggestions = {.typed = parts->head};
    generic_event_suggest(&suggestions);
    CLEANUP(name_list_free) name_list names = {0};
    TRY(need_pmus(parser));
    vector_each(pmu, &parser->pmus.pmus) {
        if (parts->terms)
            suggestions_offer(&suggestions, pmu->name);
        TRY(pmu_event_names(pmu, &names));
    }
    /* Someone who cannot read tracefs still gets the other names. */
    if (!error_discard(need_tracefs(parser)))
        error_discard(tracefs_names(parser->tracefs, &names));
    vector_each(name, &names)
        suggestions_offer(&suggestions, *name);
    CLEANUP(buffer_free) struct buffer hint = {0};
    suggestions_put(&suggestions, &hint);
    if (!hint.size && strchr(parts->head, '.'))
        buffer_put_text(&hint, "; for a vendor's name, give the cpu/../ form that "
                               "`perf list --details` shows");
    return error_new(USP_ERROR_NOT_FOUND, "this machine has no such event%s",
                     hint.size ? buffer_text(&hint) : "; see unspool list");
}

static struct usp_error *parse_sysfs_event(struct parser *parser, const struct parts *parts)
{
    if (pmu_name_is_tracer(parts->head))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "unspool stores hardware traces but does not start them; run "
                         "`perf record -e %s%s -o - -- COMMAND | unspool import -`",
                         parts->terms ? parts->typed : parts->head, parts->terms ? "" : "//");
    TRY(need_pmus(parser));
    const struct pmu *pmu = parts->terms ? pmu_list_find(&parser->pmus, parts->head) : NULL;
    if (pmu) {
        struct event_spec *spec;
        TRY(add_spec(parser, parts->typed, &spec));
        return fill_pmu_event(parser, spec, pmu, parts);
    }
    size_t count = parser->list->specs.count;
    TRY(parse_named_event(parser, parts));
    return parser->list->specs.count > count ? NULL : refuse_name(parser, parts);
}

static struct usp_error *add_tracepoint(struct parser *parser, const struct parts *parts,
                                        const char *full_name)
{
    struct event_spec *spec;
    TRY(add_match(parser, parts, full_name, &spec));
    AUTO(usp_error) *error = tracefs_load(parser->tracefs, full_name, &spec->tracepoint);
    if (error)
        return usp_error_code(error) == USP_ERROR_NOT_FOUND ? refuse_name(parser, parts)
                                                            : TAKE(error);
    if (parts->terms)
        TRY(apply_terms(spec, NULL, parts->terms));
    spec->kind = EVENT_TRACEPOINT;
    spec->source = SOURCE_TRACEPOINT;
    spec->attr.type = PERF_TYPE_TRACEPOINT;
    spec->attr.config = spec->tracepoint.id;
    TRY(apply_modifiers(spec, parts->modifiers));
    if (spec->attr.freq || spec->attr.sample_period > 1 || spec->attr.exclude_kernel)
        return error_new(USP_ERROR_USAGE, "a tracepoint records every hit, all in the kernel; "
                                          "choose among them with --filter");
    return add_site(spec, NULL, false);
}

static struct usp_error *parse_tracepoints(struct parser *parser, const struct parts *parts)
{
    TRY(need_tracefs(parser));
    if (!strpbrk(parts->head, "*?["))
        return add_tracepoint(parser, parts, parts->head);
    CLEANUP(name_list_free) name_list names = {0};
    TRY(tracefs_names(parser->tracefs, &names));
    size_t count = parser->list->specs.count;
    vector_each(name, &names)
        if (fnmatch(parts->head, *name, 0) == 0)
            TRY(add_tracepoint(parser, parts, *name));
    if (parser->list->specs.count == count)
        return error_new(USP_ERROR_NOT_FOUND, "no tracepoint matches; see unspool list tracepoint");
    return NULL;
}

/* mem:ADDRESS[/LENGTH][:ACCESS], with the colon and what follows it in `rest`. */
static struct usp_error *set_breakpoint(struct perf_event_attr *attr, char *rest)
{
    char *length = strsep(&rest, ":");
    const char *address = strsep(&length, "/");
    uint64_t number;
    TRY(parse_count(address, &number));
    attr->bp_addr = number;
    const char *access = rest ? rest : "rw";
    if (!*access || (access[strspn(access, "rw")] && strcmp(access, "x") != 0))
        return error_new(USP_ERROR_USAGE, "'%s' is no kind of access; use r, w, rw or x", access);
    attr->bp_type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
                    (strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
                    (strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
    number = attr->bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    if (length)
        TRY(parse_count(length, &number));
    attr->bp_len = number;
    attr->type = PERF_TYPE_BREAKPOINT;
    attr->sample_period = 1;
    return NULL;
}

static struct usp_error *parse_breakpoint(struct parser *parser, const struct parts *parts)
{
    struct event_spec *spec;
    TRY(add_spec(parser, parts->typed, &spec));
    TRY(set_breakpoint(&spec->attr, parts->head + strlen("mem:")));
    TRY(finish_counter(spec, NULL, parts));
    return add_site(spec, NULL, false);
}

static bool is_breakpoint(const char *text)
{
    return starts_with(text, "mem:") && isdigit((unsigned char)text[strlen("mem:")]);
}

/* The slash that opens the terms or the first comma, whichever comes first; else the end. */
static size_t head_length(const char *text)
{
    size_t length = strcspn(text, "/,");
    if (is_breakpoint(text) && text[length] == '/' && isdigit((unsigned char)text[length + 1]))
        length += 1 + strcspn(text + length + 1, "/,");
    return length;
}

/* The slash that closes the terms, which may hold quoted ones; else the end. */
static size_t terms_length(const char *terms)
{
    size_t length = 0;
    for (bool is_quoted = false; terms[length] && (is_quoted || terms[length] != '/'); length++)
        is_quoted ^= terms[length] == '\'';
    return length;
}

static size_t event_length(const char *text)
{
    if (is_probe(text))
        return probe_length(text);
    size_t length = head_length(text);
    if (text[length] == '/')
        length += 1 + terms_length(text + length + 1);
    return length + strcspn(text + length, ",");
}

/* Cuts up `parts->head`, which starts as a copy of the whole. */
static struct usp_error *split_parts(struct parts *parts)
{
    char *slash = parts->head + head_length(parts->head);
    if (*slash) {
        char *closing = slash + 1 + terms_length(slash + 1);
        if (!*closing)
            return error_new(USP_ERROR_USAGE, "the closing / is missing, as in cpu/event=0x3c/");
        *slash = *closing = '\0';
        parts->terms = slash + 1;
        parts->modifiers = closing + 1 + (closing[1] == ':');
        return NULL;
    }
    /* "cycles:x" has a bad modifier and "sched:x" is a tracepoint; "r8152:x" is one too. */
    char *colon = strrchr(parts->head, ':');
    if (!colon)
        return NULL;
    *colon = '\0';
    struct perf_event_attr attr;
    bool follows_a_name =
        strchr(parts->head, ':')
            ? !is_breakpoint(parts->head) || strchr(parts->head + 4, ':')
            : generic_event_find(parts->head, &attr) && attr.type != PERF_TYPE_RAW;
    if (follows_a_name || looks_like_modifiers(colon + 1))
        parts->modifiers = colon + 1;
    else
        *colon = ':';
    return NULL;
}

static struct usp_error *parse_event(struct parser *parser, const char *typed)
{
    if (*typed == '{')
        return error_new(USP_ERROR_UNSUPPORTED,
                         "groups are not supported; list the events without braces");
    if (is_probe(typed)) {
        struct event_spec *spec = NULL;
        TRY(need_pmus(parser));
        TRY(add_spec(parser, typed, &spec));
        return probe_parse(spec, &parser->pmus);
    }
    AUTO_FREE char *copy = strdup(typed);
    TRY_ALLOC(copy);
    struct parts parts = {.typed = typed, .head = copy, .modifiers = ""};
    TRY(split_parts(&parts));
    struct perf_event_attr attr;
    if (!*parts.head)
        return error_new(USP_ERROR_USAGE, "the name is missing; see unspool list");
    if (is_breakpoint(parts.head))
        return parse_breakpoint(parser, &parts);
    if (strchr(parts.head, ':'))
        return parse_tracepoints(parser, &parts);
    if (generic_event_find(parts.head, &attr))
        return parse_generic(parser, &parts);
    return parse_sysfs_event(parser, &parts);
}

static struct usp_error *parse_events(struct parser *parser, const char *text)
{
    for (;; text++) {
        text += strspn(text, " \t\n");
        size_t length = event_length(text), trimmed = length;
        while (trimmed && isspace((unsigned char)text[trimmed - 1]))
            trimmed--;
        AUTO_FREE char *typed = strndup(text, trimmed);
        TRY_ALLOC(typed);
        struct usp_error *error = parse_event(parser, typed);
        if (error)
            return error_wrap(error, "event '%s'", typed);
        text += length;
        if (!*text)
            return NULL;
    }
}

static void keep_first(struct event_list *list, size_t count)
{
    while (list->specs.count > count)
        event_spec_free(&list->specs.items[--list->specs.count]);
}

struct usp_error *event_list_parse(struct event_list *list, const char *text)
{
    CLEANUP(parser_free) struct parser parser = {.list = list};
    size_t count = list->specs.count;
    struct usp_error *error = parse_events(&parser, text);
    if (error)
        keep_first(list, count);
    return error;
}

struct usp_error *event_list_add_default(struct event_list *list)
{
    TRY(event_list_parse(list, "cycles"));
    if (can_sample(event_spec_attr(vector_last(&list->specs), 0)))
        return NULL;
    keep_first(list, list->specs.count - 1);
    return event_list_parse(list, "cpu-clock");
}

void event_list_free(struct event_list *list)
{
    keep_first(list, 0);
    vector_free(&list->specs);
}

void event_spec_free(struct event_spec *spec)
{
    free(spec->name);
    free(spec->probed);
    tracepoint_free(&spec->tracepoint);
    vector_each(site, &spec->sites)
        free(site->cpus);
    vector_free(&spec->sites);
    *spec = (struct event_spec){0};
}

struct perf_event_attr event_spec_attr(const struct event_spec *spec, size_t site)
{
    const struct event_site *place = &spec->sites.items[site];
    struct perf_event_attr attr = spec->attr;
    if (spec->kind == EVENT_PROBE) {
        attr.uprobe_path = (uintptr_t)spec->probed; /* the same field as kprobe_func */
        attr.probe_offset = place->offset;
        attr.config |= place->semaphore << SEMAPHORE_SHIFT;
    } else if (place->core_pmu && attr.type == PERF_TYPE_RAW) {
        attr.type = place->core_pmu;
    } else {
        attr.config |= (uint64_t)place->core_pmu << PERF_PMU_TYPE_SHIFT;
    }
    return attr;
}

bool event_site_has_cpu(const struct event_site *site, unsigned cpu)
{
    const char *list = site->cpus;
    for (unsigned long first, last; list && take_range(&list, &first, &last);)
        if (first <= cpu && cpu <= last)
            return true;
    return !list;
}
