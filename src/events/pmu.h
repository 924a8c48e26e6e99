/* The performance monitoring units that sysfs describes. */
#pragma once

#include <linux/perf_event.h>

#include "events/folder.h"

struct pmu {
    char *name;
    char *folder;
    uint32_t type;
    bool is_core; /* it counts the generic hardware events */
    char *cpus;   /* those it opens on, or NULL for all */
};

struct pmu_list {
    VECTOR(struct pmu) pmus;
    size_t core_count; /* above 1 on a hybrid processor */
};

/* `sysfs` stands for /sys unless it is NULL. */
MUST_USE struct usp_error *pmu_list_read(struct pmu_list *list, const char *sysfs);
void pmu_list_free(struct pmu_list *list);
const struct pmu *pmu_list_find(const struct pmu_list *list, const char *name);

/* Intel PT and its like, which write a trace to an AUX area and take no samples. */
bool pmu_name_is_tracer(const char *name);

MUST_USE struct usp_error *pmu_event_names(const struct pmu *pmu, name_list *names);
/* The terms that a named event stands for, for the caller to free; NULL if there is none. */
MUST_USE struct usp_error *pmu_event_terms(const struct pmu *pmu, const char *name, char **terms);
/* Replaces the bits that format/NAME describes. `*found` is false if there is no such file. */
MUST_USE struct usp_error *pmu_set_field(const struct pmu *pmu, const char *name, uint64_t value,
                                         struct perf_event_attr *attr, bool *found);

/* "config", "config1" or "config2"; NULL for any other name. */
__u64 *attr_config_word(struct perf_event_attr *attr, const char *name, size_t length);
/* Takes the first range from a list such as "0-3,8"; false at its end or if it is malformed. */
bool take_range(const char **list, unsigned long *first, unsigned long *last);
