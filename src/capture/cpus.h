/* Sets of CPUs, and hearing when one comes online. */
#pragma once

#include "base/error.h"
#include "capture/bpf/shared.h"

struct cpu_set {
    uint64_t words[MAX_CPUS / 64];
};

static inline bool cpu_set_has(const struct cpu_set *set, unsigned cpu)
{
    return set->words[cpu / 64] >> cpu % 64 & 1;
}

/* "0-3,8" */
MUST_USE struct usp_error *cpu_set_parse(const char *list, struct cpu_set *set);
/* `which` is "present" or "online". */
MUST_USE struct usp_error *cpu_set_read(const char *which, struct cpu_set *set);

bool cpu_is_online(unsigned cpu);

/* A descriptor that becomes readable when a device changes, or -1. */
int cpu_watch_open(void);
/* The next CPU that has come online, or -1 if there is no more news. */
int cpu_watch_next(int watch);
