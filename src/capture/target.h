/* Something that the user asked to record. */
#pragma once

#include "capture/census.h"

struct target {
    uint32_t id;
    struct target_name name; /* owns its path */
    int32_t pid;             /* of a process or thread */
    int cgroup_fd;           /* or -1 */
    uint32_t cgroup_slot;    /* in the programs' array */
    bool is_active, is_wanted;
    bool has_ended; /* with all its children */
};

/* The new target is wanted, and not yet active. */
MUST_USE struct usp_error *target_new(struct target_name name, uint32_t id, struct target **target);
void target_free(struct target *target);
bool target_is_named(const struct target *target, struct target_name name);

/* Whether it is recorded CPU by CPU, and not thread by thread. */
static inline bool target_is_wide(const struct target *target)
{
    return target->name.kind == TARGET_CGROUP || target->name.kind == TARGET_ALL;
}

/* A command that is still held before its exec. */
static inline bool target_awaits_exec(const struct target *target)
{
    return target->name.kind == TARGET_COMMAND && !target->is_active;
}

/* Appends the processes that a wide target has now. */
MUST_USE struct usp_error *target_list_processes(const struct target *target, id_list *pids);
