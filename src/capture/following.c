#include "capture/following.h"

#include "capture/tracker.h"

static struct usp_error *list_members(int32_t pid, member_list *members)
{
    CLEANUP(vector_free) id_list tids = {0};
    TRY(list_threads(pid, &tids));
    vector_each(tid, &tids)
        TRY_ALLOC(vector_push(members, (struct member){pid, *tid}));
    return NULL;
}

/* A single thread's stacks depend on what all the others map, so they are tracked too. */
static struct usp_error *track_threads(struct attachment *tracking, member_list *members)
{
    bool has_grown = true;
    for (unsigned round = 0; has_grown && round < MAX_RESCANS; round++) {
        members->count = 0;
        TRY(list_members(tracking->target->pid, members));
        TRY(attachment_cover(tracking, members, &has_grown));
        if (has_grown && !target_awaits_exec(tracking->target))
            attachment_set_enabled(tracking, true);
    }
    return NULL;
}

static struct usp_error *enter_process(struct census *census, void *context)
{
    struct attachment *tracking = context;
    const struct target *target = tracking->target;
    bool is_thread = target->name.kind == TARGET_TID;
    if (census_target_of(census, target->name.id) != NO_TARGET)
        return error_new(USP_ERROR_USAGE, "%d is being recorded already, as part of another target",
                         target->name.id);
    CLEANUP(vector_free) member_list members = {0};
    uint64_t start = capture_now(census->capture);
    TRY(track_threads(tracking, &members));
    if (!tracking->opened.count)
        return error_new(USP_ERROR_NOT_FOUND, "process %d has ended", target->pid);
    if (!target_awaits_exec(target))
        TRY(census_adopt(census, target->pid, start));
    vector_each(member, &members)
        if ((!is_thread || member->tid == target->name.id) &&
            is_thread_alive(member->pid, member->tid))
            TRY(census_enlist(census, *member, target->id));
    return NULL;
}

/* The census is held meanwhile, so that it takes the new records only once it knows the process. */
struct usp_error *follow_process(struct attachment *tracking)
{
    return tracker_with_census(tracking->capture->tracker, enter_process, tracking);
}

struct usp_error *follow_machine(struct attachment *tracking)
{
    vector_each(rings, &tracking->capture->rings)
        TRY(attachment_cover_cpu(tracking, rings));
    attachment_set_enabled(tracking, true);
    tracking->capture->tracks_machine = true;
    return NULL;
}

static struct usp_error *adopt_one(struct census *census, void *pid)
{
    return census_adopt(census, *(int32_t *)pid, census->caught_up);
}

/* Without BPF, nothing would have a process read when it moves into a cgroup. */
struct usp_error *adopt_processes(struct capture *capture, const struct target *target)
{
    CLEANUP(vector_free) id_list pids = {0};
    TRY(capture->programs ? target_list_processes(target, &pids) : list_processes(&pids));
    vector_each(pid, &pids)
        TRY(tracker_with_census(capture->tracker, adopt_one, pid));
    return NULL;
}

static struct usp_error *dismiss(struct census *census, void *target)
{
    return census_dismiss(census, *(uint32_t *)target);
}

static struct usp_error *release(struct census *census, void *target)
{
    CLEANUP(vector_free) member_list members = {0};
    TRY(census_list(census, *(uint32_t *)target, &members));
    vector_each(member, &members)
        TRY(census_enlist(census, *member, NO_TARGET));
    return NULL;
}

struct usp_error *forget_target(struct capture *capture, const struct target *target,
                                bool is_still_seen)
{
    return tracker_with_census(capture->tracker, is_still_seen ? release : dismiss,
                               &(uint32_t){target->id});
}

static struct usp_error *suspect_all(struct census *census, void *unused)
{
    (void)unused;
    return census_suspect_all(census);
}

struct usp_error *distrust_mappings(struct capture *capture)
{
    return tracker_with_census(capture->tracker, suspect_all, NULL);
}
