#include "capture/hook_filter.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "capture/following.h"
#include "capture/tracker.h"

static void describe_record(volatile struct event_state *state, const struct tracepoint *tracepoint)
{
    unsigned dynamic = 0, size = 0;
    vector_each(field, &tracepoint->fields) {
        size = MAX(size, field->offset + field->size);
        bool is_relative = field->layout == TRACE_FIELD_REL_LOC;
        if ((is_relative || field->layout == TRACE_FIELD_DATA_LOC) && dynamic < MAX_DYNAMIC_FIELDS)
            state->dynamic_fields[dynamic++] = field->offset << 1 | is_relative;
    }
    state->trace_id = tracepoint->id;
    state->fixed_size = MIN(size, MAX_RAW_SIZE);
}

void hook_filter_open(const struct attachment *hook)
{
    const struct event_spec *spec = &hook->event->spec;
    volatile struct event_state *state = &hook->capture->programs->events[hook->event->id];
    if (spec->source == SOURCE_TRACEPOINT)
        describe_record(state, &spec->tracepoint);
    if (spec->source != SOURCE_UPROBE)
        hook->capture->programs->settings->has_tracepoints = true;
    state->is_return_probe = spec->is_return;
    __atomic_store_n(&state->serial, hook->id, __ATOMIC_RELEASE);
}

void hook_filter_close(const struct attachment *hook)
{
    volatile struct event_state *state = &hook->capture->programs->events[hook->event->id];
    if (state->serial == hook->id)
        state->serial = 0;
}

/* The kernel adds children from here on. Those born just before are found in the next round. */
static struct usp_error *admit(struct capture *capture, const struct target *target)
{
    struct target_state state = {target->id, target_awaits_exec(target),
                                 !capture->options.no_inherit};
    bool has_grown = true;
    for (unsigned round = 0; has_grown && round < MAX_RESCANS; round++) {
        CLEANUP(vector_free) member_list members = {0};
        TRY(tracker_list(capture->tracker, target->id, &members));
        has_grown = false;
        vector_each(member, &members) {
            bool is_alone = target->name.kind == TARGET_TID && member->pid == target->pid;
            uint32_t key = is_alone ? TARGET_THREAD(member->tid) : TARGET_PROCESS(member->pid);
            if (!bpf_map_update_elem(capture->programs->targets, &key, &state, BPF_NOEXIST))
                has_grown = true;
            else if (errno != EEXIST)
                return error_system(errno, "cannot make process %d a target of probes",
                                    member->pid);
        }
    }
    return NULL;
}

static struct usp_error *expel(struct capture *capture, const struct target *target)
{
    int map = capture->programs->targets;
    bool has_shrunk = true;
    for (unsigned round = 0; has_shrunk && round < MAX_RESCANS; round++) {
        CLEANUP(vector_free) key_list keys = {0};
        TRY(programs_list_keys(map, &keys));
        has_shrunk = false;
        vector_each(key, &keys) {
            struct target_state state;
            if (!bpf_map_lookup_elem(map, key, &state) && state.target == target->id)
                has_shrunk |= !bpf_map_delete_elem(map, key);
        }
    }
    return NULL;
}

/* A cgroup keeps its slot, so that it is never out of the array while it is wanted. */
static struct usp_error *set_cgroup(struct capture *capture, struct target *target)
{
    struct programs *programs = capture->programs;
    if (!target->is_wanted) {
        bpf_map_delete_elem(programs->cgroups, &target->cgroup_slot);
        return NULL;
    }
    if (bpf_map_update_elem(programs->cgroups, &target->cgroup_slot, &target->cgroup_fd, BPF_ANY))
        return error_system(errno, "cannot make cgroup %s a target of probes", target->name.path);
    programs->settings->cgroup_count =
        MAX(programs->settings->cgroup_count, target->cgroup_slot + 1);
    return NULL;
}

static struct usp_error *set_target(struct capture *capture, struct target *target)
{
    if (target->name.kind == TARGET_ALL) {
        capture->programs->settings->targets_all = target->is_wanted;
        return NULL;
    }
    if (target->name.kind == TARGET_CGROUP)
        return set_cgroup(capture, target);
    if (!target->is_wanted)
        return expel(capture, target);
    TRY(programs_hook(capture->programs, ON_FORK));
    TRY(programs_hook(capture->programs, ON_EXIT));
    return admit(capture, target);
}

struct usp_error *hook_filter_set_targets(struct plan *plan)
{
    const struct programs *programs = plan->capture->programs;
    if (!programs || programs->fds[ON_FORK] < 0)
        return NULL;
    vector_each(target, &plan->targets)
        if ((*target)->is_wanted != (*target)->is_active)
            TRY(set_target(plan->capture, *target));
    return NULL;
}
