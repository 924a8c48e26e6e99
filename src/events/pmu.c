#include "events/pmu.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/io.h"
#include "base/text.h"

static void pmu_free(struct pmu *pmu)
{
    free(pmu->name);
    free(pmu->folder);
    free(pmu->cpus);
}

static struct usp_error *add_pmu(struct pmu_list *list, const char *devices, const char *name)
{
    long type = read_number(-1, "%s/%s/type", devices, name);
    if (type < 0)
        return NULL;
    CLEANUP(pmu_free) struct pmu pmu = {.name = strdup(name), .type = type};
    char *folder;
    TRY_ALLOC(pmu.name && asprintf(&folder, "%s/%s", devices, name) >= 0);
    pmu.folder = folder;
    TRY(folder_read_line(folder, ".", "cpus", &pmu.cpus));
    pmu.is_core = pmu.cpus || !strcmp(name, "cpu");
    if (!pmu.is_core)
        TRY(folder_read_line(folder, ".", "cpumask", &pmu.cpus));
    TRY_ALLOC(vector_push(&list->pmus, pmu));
    list->core_count += pmu.is_core;
    memset(&pmu, 0, sizeof(pmu)); /* the list owns it now */
    return NULL;
}

struct usp_error *pmu_list_read(struct pmu_list *list, const char *sysfs)
{
    CLEANUP(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s/bus/event_source/devices", sysfs ? sysfs : "/sys");
    const char *devices = buffer_text(&path);
    TRY(buffer_check(&path));
    CLEANUP(name_list_free) name_list names = {0};
    TRY(folder_list(devices, ".", &names));
    vector_each(name, &names)
        TRY(add_pmu(list, devices, *name));
    return NULL;
}

void pmu_list_free(struct pmu_list *list)
{
    vector_each(pmu, &list->pmus)
        pmu_free(pmu);
    vector_free(&list->pmus);
}

const struct pmu *pmu_list_find(const struct pmu_list *list, const char *name)
{
    vector_each(pmu, &list->pmus)
        if (!strcmp(pmu->name, name))
            return pmu;
    return NULL;
}

bool pmu_name_is_tracer(const char *name)
{
    return !strcmp(name, "intel_pt") || !strcmp(name, "intel_bts") || !strcmp(name, "cs_etm") ||
           starts_with(name, "arm_spe");
}

struct usp_error *pmu_event_names(const struct pmu *pmu, name_list *names)
{
    CLEANUP(name_list_free) name_list files = {0};
    TRY(folder_list(pmu->folder, "events", &files));
    vector_each(file, &files)
        if (!ends_with(*file, ".scale") && !ends_with(*file, ".unit") &&
            !ends_with(*file, ".per-pkg") && !ends_with(*file, ".snapshot"))
            TRY(name_list_add(names, *file, strlen(*file)));
    return NULL;
}

struct usp_error *pmu_event_terms(const struct pmu *pmu, const char *name, char **terms)
{
    *terms = NULL;
    CLEANUP(name_list_free) name_list names = {0};
    TRY(pmu_event_names(pmu, &names));
    vector_each(known, &names)
        if (!strcasecmp(*known, name))
            return folder_read_line(pmu->folder, "events", *known, terms);
    return NULL;
}

__u64 *attr_config_word(struct perf_event_attr *attr, const char *name, size_t length)
{
    static const char *const names[] = {"config", "config1", "config2"};
    __u64 *const words[] = {&attr->config, &attr->config1, &attr->config2};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (length == strlen(names[i]) && !memcmp(name, names[i], length))
            return words[i];
    return NULL;
}

bool take_range(const char **list, unsigned long *first, unsigned long *last)
{
    if (!isdigit((unsigned char)**list))
        return false;
    char *end;
    *first = *last = strtoul(*list, &end, 10);
    if (*end == '-' && isdigit((unsigned char)end[1]))
        *last = strtoul(end + 1, &end, 10);
    *list = end + (*end == ',');
    return true;
}

/* "0-7,32-35" as a mask; 0 if it is malformed. */
static uint64_t parse_bits(const char *ranges)
{
    uint64_t mask = 0;
    for (unsigned long first, last; take_range(&ranges, &first, &last);) {
        if (first > last || last > 63)
            return 0;
        mask |= (UINT64_MAX << first) & (UINT64_MAX >> (63 - last));
    }
    return *ranges ? 0 : mask;
}

struct usp_error *pmu_set_field(const struct pmu *pmu, const char *name, uint64_t value,
                                struct perf_event_attr *attr, bool *found)
{
    AUTO_FREE char *format = NULL;
    TRY(folder_read_line(pmu->folder, "format", name, &format));
    *found = format != NULL;
    if (!format)
        return NULL;
    size_t word_length = strcspn(format, ":");
    __u64 *word = attr_config_word(attr, format, word_length);
    uint64_t mask = format[word_length] ? parse_bits(format + word_length + 1) : 0;
    if (!word || !mask)
        return error_new(USP_ERROR_UNSUPPORTED, "%s lies in '%s', which unspool cannot set", name,
                         format);
    uint64_t largest = UINT64_MAX >> (64 - __builtin_popcountll(mask));
    if (value > largest)
        return error_new(USP_ERROR_USAGE, "%s can be at most %#" PRIx64, name, largest);
    *word &= ~mask;
    for (; mask; mask &= mask - 1, value >>= 1)
        if (value & 1)
            *word |= mask & -mask;
    return NULL;
}
