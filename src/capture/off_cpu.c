#include "capture/off_cpu.h"

#include <bpf/bpf.h>

#include "capture/tracker.h"
#include "capture/waits.h"

/* Each visit parks a stack, and the tracker must get to them before the pool is full. */
#define VISITS_AT_ONCE 32

struct usp_error *off_cpu_arm(struct capture *capture, uint32_t event)
{
    capture->programs->events[event].is_off_cpu = true;
    capture->programs->settings->off_cpu_event = event;
    return programs_hook(capture->programs, ON_SWITCH);
}

static struct usp_error *list_tids(struct capture *capture, const struct target *target,
                                   id_list *tids)
{
    CLEANUP(vector_free) id_list pids = {0};
    CLEANUP(vector_free) member_list members = {0};
    TRY(target_is_wide(target) ? target_list_processes(target, &pids)
                               : tracker_list(capture->tracker, target->id, &members));
    vector_each(pid, &pids)
        TRY(list_threads(*pid, tids));
    vector_each(member, &members)
        TRY_ALLOC(vector_push(tids, member->tid));
    return NULL;
}

struct usp_error *off_cpu_begin_waits(struct capture *capture, const struct target *target)
{
    if (target_awaits_exec(target) || capture->programs->fds[ON_WAITING_TASK] < 0)
        return NULL;
    CLEANUP(vector_free) id_list tids = {0};
    TRY(list_tids(capture, target, &tids));
    for (size_t i = 0; i < tids.count; i++) {
        TRY(programs_visit_thread(capture->programs, tids.items[i]));
        if ((i + 1) % VISITS_AT_ONCE == 0)
            TRY(tracker_with_census(capture->tracker, NULL, NULL));
    }
    return NULL;
}

static struct usp_error *end_wait(struct capture *capture, int32_t tid)
{
    struct blocked_thread thread;
    if (bpf_map_lookup_and_delete_elem(capture->programs->blocked, &tid, &thread))
        return NULL;
    struct record_head head = {thread.since, capture_now(capture) - thread.since,
                               thread.pid,   tid,
                               thread.event, .kind = RECORD_SWITCH_IN};
    return tracker_send(capture->tracker, &head);
}

struct usp_error *off_cpu_end_waits(struct capture *capture, const struct target *target)
{
    CLEANUP(vector_free) id_list tids = {0};
    CLEANUP(vector_free) key_list keys = {0};
    TRY(target && !target_is_wide(target) ? list_tids(capture, target, &tids)
                                          : programs_list_keys(capture->programs->blocked, &keys));
    vector_each(tid, &tids)
        TRY(end_wait(capture, *tid));
    vector_each(key, &keys)
        TRY(end_wait(capture, *key));
    return NULL;
}

static bool is_blocked(void *programs, int32_t tid, uint64_t since)
{
    struct blocked_thread thread;
    return !bpf_map_lookup_elem(((struct programs *)programs)->blocked, &tid, &thread) &&
           thread.since == since;
}

/* Only after a loss, since it costs a system call for each waiting thread. */
void off_cpu_sweep(struct capture *capture)
{
    if (atomic_exchange(&capture->may_have_half_waits, false) &&
        wait_table_sweep(capture->waits, capture_now(capture), is_blocked, capture->programs))
        capture->may_have_half_waits = true;
}
