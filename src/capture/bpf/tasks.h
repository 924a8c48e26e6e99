/* Who a task is, and whether it is being recorded. */
#pragma once

#include "capture/bpf/maps.h"

INLINE struct upid *upid_at(struct pid *pid, uint32_t level)
{
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

/* The thread's id in the recorder's PID namespace; 0 if it has none there. */
SEPARATE int thread_id(uint64_t task_address)
{
    struct task_struct *task = (void *)task_address;
    uint32_t level = settings.pid_level;
    if (!level)
        return BPF_CORE_READ(task, pid);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, level);
    if (BPF_CORE_READ(pid, level) < level ||
        (uint64_t)BPF_CORE_READ(upid, ns) != settings.pid_namespace)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

/* Global functions take no typed kernel pointers, so this makes one a plain number. */
INLINE uint64_t address_of(const void *pointer)
{
    uint64_t address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

INLINE int32_t tid_of(struct task_struct *task)
{
    return settings.pid_level ? thread_id(address_of(task)) : task->pid;
}

INLINE int32_t pid_of(struct task_struct *task)
{
    return settings.pid_level ? thread_id(address_of(task->group_leader)) : task->tgid;
}

INLINE struct target_state *target_of(int32_t pid, int32_t tid)
{
    uint32_t key = TARGET_PROCESS(pid);
    struct target_state *target = bpf_map_lookup_elem(&targets, &key);
    key = TARGET_THREAD(tid);
    return target ? target : bpf_map_lookup_elem(&targets, &key);
}

INLINE bool is_chosen_cpu(uint32_t cpu)
{
    return settings.cpus[cpu % MAX_CPUS / 64] >> cpu % 64 & 1;
}

/* Probes and tracepoints fire for every task on the machine. */
SEPARATE int is_current_a_target(void)
{
    if (settings.is_paused || !is_chosen_cpu(bpf_get_smp_processor_id()))
        return false;
    if (settings.targets_all)
        return true;
    struct task_struct *task = bpf_get_current_task_btf();
    struct target_state *target = target_of(pid_of(task), tid_of(task));
    if (target)
        return !target->awaits_exec || !(task->group_leader->flags & PF_FORKNOEXEC);
    for (uint32_t i = 0; i < MAX_CGROUPS && i < settings.cgroup_count; i++)
        if (bpf_current_task_under_cgroup(&cgroups, i) == 1)
            return true;
    return false;
}

/*
 * During a change, and after attaching to a process that was creating threads, a thread can have
 * two perf events for one event. The newest that it has shown wins, but does not repeat a sample
 * that the older has just taken. A thread may lose the newest by changing cgroup, or by an exec.
 */
INLINE bool loses_to_rival(struct task_struct *task, uint64_t tag, uint64_t now, bool is_clock)
{
    uint64_t key = (uint64_t)task->pid << 32 | TAG_EVENT(tag);
    /* An exec is counted before it takes events away, so its end must show too. */
    uint64_t life = task->start_time + 2 * task->self_exec_id + READ_BIT(task, in_execve);
    struct rival current = {life, bpf_get_current_cgroup_id(), now, TAG_SERIAL(tag),
                            settings.rival_epoch};
    struct rival *known = bpf_map_lookup_elem(&rivals, &key);
    if (!known) {
        bpf_map_update_elem(&rivals, &key, &current, BPF_ANY);
        return false;
    }
    bool is_rival = known->serial != current.serial && known->life == current.life &&
                    known->epoch == current.epoch && known->cgroup == current.cgroup;
    uint64_t silence = now - known->last_seen;
    if (is_rival && known->serial > current.serial && silence < RIVAL_PATIENCE_NS)
        return true;
    *known = current;
    return is_rival && is_clock && silence < TWIN_DISTANCE_NS;
}

/*
 * Mappings that are read from /proc hold only from `changed`, which another thread may have set
 * since this sample began. The sampled thread has stood still meanwhile, so that time is as true.
 */
SEPARATE int postdate_sample(struct record_head *head)
{
    if (!head)
        return 0;
    int32_t pid = head->pid, tid = head->tid;
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->changed <= head->time)
        return 0;
    head->time = process->changed;
    struct blocked_thread *thread = bpf_map_lookup_elem(&blocked, &tid);
    if (thread && head->kind == RECORD_SWITCH_OUT)
        thread->since = head->time;
    return 0;
}

/* The layout of the sample's process, or 0 if user space has not caught up with its code. */
INLINE uint64_t layout_of(struct task_struct *task, struct record_head *head)
{
    struct process_state fresh = {.birth = task->group_leader->start_time, .changed = head->time};
    int32_t pid = head->pid;
    volatile struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->birth != fresh.birth)
        bpf_map_update_elem(&processes, &pid, &fresh, process ? BPF_ANY : BPF_NOEXIST);
    else if (process->changed <= process->published)
        return process->layout;
    postdate_sample(head);
    return 0;
}
