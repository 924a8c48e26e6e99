/*
 * Prints what -e arguments mean, as KEY=VALUE lines with a block for each site.
 * Usage: describe_events [--sysfs FOLDER] [--open PID] [--list QUERY | --default | EVENTS]..
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>

#include "events/catalog.h"
#include "events/event_spec.h"

#define PRINT(owner, field) printf(#field "=%" PRIu64 "\n", (uint64_t)(owner).field)

static void print_site(const struct event_spec *spec, size_t site)
{
    struct perf_event_attr attr = event_spec_attr(spec, site);
    printf("name=%s\n", spec->name);
    PRINT(*spec, kind);
    PRINT(*spec, has_explicit_level);
    PRINT(*spec, is_function_entry);
    PRINT(attr, type);
    PRINT(attr, config);
    PRINT(attr, config2);
    PRINT(attr, bp_type);
    PRINT(attr, freq);
    PRINT(attr, sample_period);
    PRINT(attr, exclude_user);
    PRINT(attr, exclude_kernel);
    PRINT(attr, exclude_hv);
    PRINT(attr, exclude_idle);
    PRINT(attr, exclude_host);
    PRINT(attr, pinned);
    PRINT(attr, exclusive);
    PRINT(attr, precise_ip);
    if (spec->kind == EVENT_PROBE)
        printf("probed=%s\n", (const char *)(uintptr_t)attr.config1);
    else
        PRINT(attr, config1);
    printf("cpus=");
    for (unsigned cpu = 0; cpu < 8; cpu++)
        putchar(event_site_has_cpu(&spec->sites.items[site], cpu) ? 'x' : '.');
    printf("\n\n");
}

static struct usp_error *open_site(const struct event_spec *spec, size_t site, int pid)
{
    struct perf_event_attr attr = event_spec_attr(spec, site);
    attr.disabled = true;
    attr.sample_period = attr.sample_period ? attr.sample_period : 100000;
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &attr, pid, pid < 0 ? 0 : -1, -1, 0);
    return fd < 0 ? event_spec_explain(spec, &attr, pid, errno) : NULL;
}

static struct usp_error *print_entry(void *context, const struct catalog_entry *entry)
{
    (void)context;
    printf("name=%s\nsummary=%s\n\n", entry->name, entry->summary);
    return NULL;
}

static struct usp_error *describe(char **words)
{
    CLEANUP(event_list_free) struct event_list list = {0};
    const char *pid = NULL;
    for (; *words; words++) {
        if (!strcmp(*words, "--sysfs"))
            list.sysfs = *++words;
        else if (!strcmp(*words, "--open"))
            pid = *++words;
        else if (!strcmp(*words, "--list"))
            TRY(catalog_visit(
                &(struct catalog_query){*++words, .sysfs = list.sysfs, .visit = print_entry}));
        else if (!strcmp(*words, "--default"))
            TRY(event_list_add_default(&list));
        else
            TRY(event_list_parse(&list, *words));
    }
    vector_each(spec, &list.specs) {
        for (size_t site = 0; site < spec->sites.count; site++) {
            print_site(spec, site);
            if (pid)
                TRY(open_site(spec, site, (int)strtol(pid, NULL, 10)));
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argc;
    AUTO(usp_error) *error = describe(argv + 1);
    if (error)
        fprintf(stderr, "%s\n", usp_error_message(error));
    return error != NULL;
}
