#include "events/catalog.h"

#include <fnmatch.h>

#include "base/text.h"
#include "events/functions.h"
#include "events/generic.h"
#include "events/kernel_functions.h"
#include "events/pmu.h"
#include "events/tracefs.h"
#include "events/trial.h"
#include "events/usdt.h"

struct listing {
    const struct catalog_query *query;
    const char *kind;    /* NULL for all */
    const char *pattern; /* "" for all */
    size_t count;
    bool lacks_counters; /* a hardware event was wanted, and would not open */
    struct pmu_list pmus;
    struct buffer name;
};

static void listing_free(struct listing *listing)
{
    pmu_list_free(&listing->pmus);
    buffer_free(&listing->name);
}

static bool wants_kind(const struct listing *listing, const char *kind)
{
    return !listing->kind || !strcmp(listing->kind, kind);
}

static bool wants_name(const struct listing *listing, const char *name)
{
    return name && (strcasestr(name, listing->pattern) || fnmatch(listing->pattern, name, 0) == 0);
}

/* The entry's name is what `listing->name` holds, which is emptied. */
static struct usp_error *emit(struct listing *listing, struct catalog_entry entry)
{
    entry.name = buffer_text(&listing->name);
    entry.summary = entry.summary ? entry.summary : "";
    TRY(buffer_check(&listing->name));
    listing->count++;
    TRY(listing->query->visit(listing->query->context, &entry));
    listing->name.size = 0;
    return NULL;
}

static struct usp_error *list_generic(struct listing *listing)
{
    struct generic_event event;
    for (size_t i = 0; generic_event_at(i, &event); i++) {
        const char *kind = event.type == PERF_TYPE_SOFTWARE   ? "software"
                           : event.type == PERF_TYPE_HARDWARE ? "hardware"
                                                              : "cache";
        if (!wants_kind(listing, kind) ||
            !(wants_name(listing, event.name) || wants_name(listing, event.alias)))
            continue;
        if (event.type != PERF_TYPE_SOFTWARE &&
            !can_sample((struct perf_event_attr){.type = event.type, .config = event.config})) {
            listing->lacks_counters = true;
            continue;
        }
        buffer_put_text(&listing->name, event.name);
        TRY(emit(listing, (struct catalog_entry){
                              .alias = event.alias, .kind = kind, .summary = event.summary}));
    }
    return NULL;
}

static struct usp_error *list_pmu(struct listing *listing, const struct pmu *pmu)
{
    CLEANUP(name_list_free) name_list names = {0};
    TRY(pmu_event_names(pmu, &names));
    vector_each(name, &names) {
        AUTO_FREE char *terms = NULL;
        TRY(folder_read_line(pmu->folder, "events", *name, &terms));
        buffer_printf(&listing->name, "%s/%s/", pmu->name, *name);
        if (wants_name(listing, buffer_text(&listing->name)))
            TRY(emit(listing, (struct catalog_entry){.kind = "pmu", .summary = terms}));
        listing->name.size = 0;
    }
    return NULL;
}

static struct usp_error *list_tracepoints(struct listing *listing)
{
    AUTO(tracefs) *tracefs = NULL;
    TRY(tracefs_open(listing->query->sysfs, &tracefs));
    CLEANUP(name_list_free) name_list names = {0};
    TRY(tracefs_names(tracefs, &names));
    bool wants_fields = listing->query->wants_fields;
    vector_each(name, &names) {
        if (!wants_name(listing, *name))
            continue;
        CLEANUP(tracepoint_free) struct tracepoint tracepoint = {0};
        if (wants_fields)
            TRY(tracefs_load(tracefs, *name, &tracepoint));
        buffer_put_text(&listing->name, *name);
        TRY(emit(listing, (struct catalog_entry){.kind = "tracepoint",
                                                 .tracepoint = wants_fields ? &tracepoint : NULL}));
    }
    return NULL;
}

static struct usp_error *list_machine(struct listing *listing)
{
    TRY(list_generic(listing));
    vector_each(pmu, &listing->pmus.pmus)
        if (wants_kind(listing, "pmu"))
            TRY(list_pmu(listing, pmu));
    AUTO(usp_error) *error = wants_kind(listing, "tracepoint") ? list_tracepoints(listing) : NULL;
    enum usp_code code = usp_error_code(error);
    if (listing->kind || (code != USP_ERROR_PERMISSION && code != USP_ERROR_UNSUPPORTED))
        return TAKE(error);
    observer_notice(listing->query->observer, "tracepoints are left out: %s",
                    usp_error_message(error));
    return NULL;
}

/* Each as KIND:PATH:NAME, or as KIND:NAME if `path` is empty. */
static struct usp_error *list_probes(struct listing *listing, const char *path, size_t path_length,
                                     const name_list *names)
{
    vector_each(name, names) {
        if (!wants_name(listing, *name))
            continue;
        buffer_printf(&listing->name, "%s:%.*s%s%s", listing->kind, (int)path_length, path,
                      path_length ? ":" : "", *name);
        TRY(emit(listing, (struct catalog_entry){.kind = listing->kind}));
    }
    return NULL;
}

static struct usp_error *list_kernel(struct listing *listing)
{
    if (!pmu_list_find(&listing->pmus, "kprobe"))
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this kernel has no kprobes (CONFIG_KPROBE_EVENTS)");
    CLEANUP(name_list_free) name_list names = {0};
    TRY(kernel_function_names(&names));
    return list_probes(listing, "", 0, &names);
}

static struct usp_error *usdt_names(const struct probed_file *file, name_list *names)
{
    CLEANUP(usdt_list_free) struct usdt_list list = {0};
    TRY(usdt_list_read(&list, file->elf));
    vector_each(probe, &list.probes)
        TRY(name_list_add(names, probe->name, strlen(probe->name)));
    name_list_sort(names);
    return NULL;
}

static struct usp_error *list_file(struct listing *listing)
{
    const char *path = listing->pattern;
    if (!*path || *path == ':')
        return error_new(USP_ERROR_USAGE, "name a program or library, as in %s:./server",
                         listing->kind);
    CLEANUP(probed_file_close) struct probed_file file = {0};
    TRY(probed_file_open(&file, path, &listing->pattern));
    CLEANUP(name_list_free) name_list names = {0};
    TRY(wants_kind(listing, "usdt") ? usdt_names(&file, &names)
                                    : functions_name_all(&file, &names));
    size_t length = listing->pattern - path;
    return list_probes(listing, path, length - (path[length - 1] == ':'), &names);
}

static const struct kind {
    const char *name, *short_name;
    struct usp_error *(*list)(struct listing *listing);
} kinds[] = {
    {"software", "sw", list_machine},   {"hardware", "hw", list_machine},
    {"cache", "hwcache", list_machine}, {"pmu", NULL, list_machine},
    {"tracepoint", NULL, list_machine}, {"uprobe", NULL, list_file},
    {"uretprobe", NULL, list_file},     {"usdt", NULL, list_file},
    {"kprobe", NULL, list_kernel},      {"kretprobe", NULL, list_kernel},
};

static bool starts_with_word(const char *text, const char *word)
{
    return word && starts_with(text, word) && strcspn(text, ":") == strlen(word);
}

struct usp_error *catalog_visit(const struct catalog_query *query)
{
    const char *text = query->text ? query->text : "";
    CLEANUP(listing_free) struct listing listing = {.query = query, .pattern = text};
    TRY(pmu_list_read(&listing.pmus, query->sysfs));
    const struct kind *kind = kinds;
    while (kind < kinds + ARRAY_SIZE(kinds) && !starts_with_word(text, kind->name) &&
           !starts_with_word(text, kind->short_name))
        kind++;
    if (kind < kinds + ARRAY_SIZE(kinds)) {
        listing.kind = kind->name;
        listing.pattern = strchr(text, ':') ? strchr(text, ':') + 1 : "";
    }
    TRY(listing.kind ? kind->list(&listing) : list_machine(&listing));
    if (listing.count)
        return NULL;
    return error_new(USP_ERROR_NOT_FOUND, "nothing matches '%s'; %s", text,
                     listing.lacks_counters
                         ? "this machine has no such hardware counter that you may sample"
                         : "see unspool list --help");
}
