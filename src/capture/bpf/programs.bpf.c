/* The programs that run in the kernel. User space loads only those that a recording needs. */
#include "capture/bpf/sampling.h"

#define PROT_EXEC 4
#define MREMAP_FIXED 2
#define TRACE_COMMON_SIZE 8
/* enum wait_state, whose header is not for BPF. */
#define WAIT_SLEEPING 1
#define WAIT_IO 2
#define WAIT_PREEMPTED 3

char licence[] SEC("license") = "Dual MIT/GPL";

struct counter_context {
    struct cpu_registers registers;
    uint64_t period, address;
};

/* What a counter's context really is. */
struct counter_pointers {
    struct cpu_registers *registers;
    void *data;
    struct perf_event *event;
};

INLINE uint8_t wait_state_of(struct task_struct *task)
{
    if (!task->__state)
        return WAIT_PREEMPTED;
    bool is_io = READ_BIT(task, in_iowait) || (task->__state & TASK_UNINTERRUPTIBLE);
    return is_io ? WAIT_IO : WAIT_SLEEPING;
}

/* False if this wait is known already, or cannot be followed to its end. */
INLINE bool begin_wait(struct record_head *head, struct task_struct *task)
{
    struct blocked_thread thread = {head->time, task->se.sum_exec_runtime, head->event, head->pid};
    int32_t tid = head->tid;
    if (!tid || (task->flags & PF_EXITING) || bpf_map_lookup_elem(&blocked, &tid))
        return false;
    head->kind = RECORD_SWITCH_OUT;
    head->wait = wait_state_of(task);
    if (!bpf_map_update_elem(&blocked, &tid, &thread, BPF_NOEXIST))
        return true;
    count_loss(head->event, KERNEL_LOSS_RING_FULL, 1);
    return false;
}

/*
 * The kernel drops, without a word, a sample that interrupts a tracepoint's program. It shows as
 * more than a period between two samples of one perf event. So does a late timer, but each hit can
 * have cost only one sample.
 */
INLINE void count_suppressed(struct stepper *stepper, struct perf_event *event, uint32_t id,
                             uint64_t period)
{
    uint64_t count = 0;
    bpf_core_read(&count, sizeof(count), &event->count);
    uint64_t periods = (count - stepper->last_count + period / 2) / period;
    uint64_t hits = stepper->hits_since;
    if (hits && stepper->last_perf_event == (uint64_t)event && count > stepper->last_count &&
        periods > 1)
        count_loss(id, KERNEL_LOSS_NESTED, periods - 1 < hits ? periods - 1 : hits);
    stepper->last_perf_event = (uint64_t)event;
    stepper->last_count = count;
    stepper->hits_since = 0;
}

/* Returns 0, so that the perf event itself records nothing. */
SEC("perf_event")
int on_counter(struct counter_context *context)
{
    uint64_t now = bpf_ktime_get_ns();
    struct task_struct *task = bpf_get_current_task_btf();
    struct stepper *stepper = counter_slot();
    struct counter_pointers pointers;
    if (settings.is_paused || !stepper ||
        bpf_probe_read_kernel(&pointers, sizeof(pointers), context))
        return 0;
    /* Unlike a BPF cookie, the attr is inherited. */
    struct perf_event *perf_event = pointers.event;
    uint64_t tag = BPF_CORE_READ(perf_event, attr.sig_data);
    struct event_state *event = array_at(&events, TAG_EVENT(tag));
    if (!event || (settings.may_double && !event->is_off_cpu &&
                   loses_to_rival(task, tag, now, event->is_clock)))
        return 0;
    begin_record(stepper, task, TAG_EVENT(tag), now, context->period);
    if (event->is_off_cpu && !begin_wait(&stepper->record.head, task))
        return 0;
    if (settings.has_tracepoints && !event->is_off_cpu)
        count_suppressed(stepper, perf_event, TAG_EVENT(tag), context->period);

    bool is_ready = true;
    if (is_user_mode(context->registers.cs)) {
        bpf_probe_read_kernel(&stepper->user, sizeof(stepper->user), pointers.registers);
        is_ready = add_user_stack(stepper);
    } else {
        add_kernel_stack(stepper, context, !event->is_off_cpu);
        if (are_being_saved((void *)address_of(user_registers_of(task)), context->registers.sp))
            stepper->record.head.status = STACK_UNREADABLE;
        else
            is_ready = add_interrupted_user_stack(stepper);
    }
    if (is_ready && !emit_record(stepper, context) && event->is_off_cpu)
        bpf_map_delete_elem(&blocked, &stepper->record.head.tid);
    return 0;
}

/* The state of the event that a probe or tracepoint belongs to, if this hit is to be recorded. */
INLINE struct event_state *wanted_hit(uint64_t tag)
{
    struct event_state *event = array_at(&events, TAG_EVENT(tag));
    return event && event->serial == TAG_SERIAL(tag) && is_current_a_target() ? event : NULL;
}

INLINE struct stepper *begin_hit(uint64_t tag, bool suppresses_counters)
{
    struct stepper *stepper = array_at(&scratch, claim_slot()), *counters = counter_slot();
    if (counters && suppresses_counters)
        counters->hits_since++;
    if (stepper)
        begin_record(stepper, bpf_get_current_task_btf(), TAG_EVENT(tag), bpf_ktime_get_ns(), 1);
    else
        count_loss(TAG_EVENT(tag), KERNEL_LOSS_NESTED, 1);
    return stepper;
}

INLINE void end_hit(struct stepper *stepper, void *context, bool is_ready)
{
    if (is_ready)
        emit_record(stepper, context);
    __sync_lock_test_and_set(&stepper->is_claimed, 0);
}

/* Serves uprobes too. */
SEC("kprobe")
int on_probe(struct cpu_registers *context)
{
    uint64_t tag = bpf_get_attach_cookie(context);
    bool is_user = is_user_mode(context->cs);
    struct event_state *event = wanted_hit(tag);
    struct stepper *stepper = event ? begin_hit(tag, !is_user) : NULL;
    if (!stepper)
        return 0;
    if (is_user) {
        bpf_probe_read_kernel(&stepper->user, sizeof(stepper->user), context);
        if (event->is_return_probe)
            stepper->origin.reached_by = REACHED_BY_RULE;
        end_hit(stepper, context, add_user_stack(stepper));
    } else {
        add_kernel_stack(stepper, context, !event->is_return_probe);
        end_hit(stepper, context, add_interrupted_user_stack(stepper));
    }
    return 0;
}

/* Copies a tracepoint's record, whose common fields the kernel has replaced with a pointer. */
SEPARATE int add_fields(struct stepper *stepper, struct event_state *event, uint64_t source)
{
    if (!stepper || !event)
        return 0;
    struct record *record = &stepper->record;
    uint64_t size = event->fixed_size, first = record->head.kernel_depth;
    for (uint32_t i = 0; i < MAX_DYNAMIC_FIELDS && event->dynamic_fields[i]; i++) {
        uint32_t at = event->dynamic_fields[i] >> 1, location = 0;
        bpf_probe_read_kernel(&location, sizeof(location), (void *)(source + at));
        uint64_t end = (location & 0xffff) + (location >> 16) +
                       (event->dynamic_fields[i] & 1) * (at + sizeof(location));
        record->head.raw_size = end > size ? end : size;
        size = *(volatile uint16_t *)&record->head.raw_size;
    }
    BOUND(size);
    BOUND(first);
    if (size > MAX_RAW_SIZE)
        size = MAX_RAW_SIZE;
    if (size < TRACE_COMMON_SIZE || first > MAX_KERNEL_FRAMES)
        return 0;
    bpf_probe_read_kernel(&record->words[first], size, (void *)source);
    record->words[first] = event->trace_id | (uint64_t)record->head.tid << 32;
    record->head.raw_size = size;
    return 0;
}

/* Returns 1, since 0 would hide the hit from other tools. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    uint64_t tag = bpf_get_attach_cookie(context);
    struct event_state *event = wanted_hit(tag);
    struct stepper *stepper = event ? begin_hit(tag, true) : NULL;
    if (!stepper)
        return 1;
    add_kernel_stack(stepper, context, false);
    add_fields(stepper, event, address_of(context));
    end_hit(stepper, context, add_interrupted_user_stack(stepper));
    return 1;
}

/* Ends the task's wait, if it has one. With `has_run`, that ended before its latest time on a CPU.
 */
INLINE void end_wait(void *context, uint64_t task_address, bool has_run)
{
    int32_t tid = thread_id(task_address);
    struct blocked_thread *thread = bpf_map_lookup_elem(&blocked, &tid);
    if (!thread)
        return;
    struct task_struct *task = (void *)task_address;
    uint64_t length = bpf_ktime_get_ns() - thread->since;
    uint64_t ran = has_run ? BPF_CORE_READ(task, se.sum_exec_runtime) - thread->run_time : 0;
    struct record_head head = {
        .time = thread->since,
        .period = length > ran ? length - ran : 0,
        .pid = thread->pid,
        .tid = tid,
        .event = thread->event,
        .kind = RECORD_SWITCH_IN,
    };
    /* User space ends waits too: whoever deletes the entry reports it. */
    if (!bpf_map_delete_elem(&blocked, &tid) &&
        bpf_perf_event_output(context, &rings, BPF_F_CURRENT_CPU, &head, sizeof(head)))
        count_loss(head.event, KERNEL_LOSS_RING_FULL, 1);
}

/*
 * On sched_switch(preempt, previous, next). The switch out is a counter's sample, which comes after
 * this. Some kernels skip this program now and then, so the previous task may still seem to wait.
 */
SEC("raw_tp")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    end_wait(context, context->args[1], true);
    end_wait(context, context->args[2], false);
    return 0;
}

/* Parks the stack of a thread that is waiting already. */
SEC("iter.s/task")
int on_waiting_task(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct stepper *stepper = array_at(&scratch, settings.spare_slot + 1);
    if (!task || !stepper || !task->__state || !is_chosen_cpu(task->thread_info.cpu))
        return 0;
    struct record_head *head = &stepper->record.head;
    uint64_t switches = task->nvcsw + task->nivcsw;
    begin_record(stepper, task, settings.off_cpu_event, bpf_ktime_get_ns(), 0);
    head->cpu = task->thread_info.cpu;
    int head_index = claim_page();
    if (head_index < 0) {
        count_loss(head->event, KERNEL_LOSS_PARKING_FULL, 1);
        return 0;
    }
    long size = bpf_get_task_stack(task, stepper->record.words, MAX_KERNEL_FRAMES * WORD_SIZE, 0);
    head->kernel_depth = size > 0 ? (uint64_t)size / WORD_SIZE : 0;
    bpf_probe_read_kernel(&stepper->user, sizeof(stepper->user), user_registers_of(task));
    stepper->origin.page_count = 0;
    stepper->origin.code = 0;
    stepper->origin.is_kernel_only = !has_user_stack(task);
    if (!stepper->origin.is_kernel_only) {
        if (set_origin(stepper, task))
            park_stack_of(stepper, task, false);
        layout_of(task, head);
    }
    /* If it ran meanwhile the copy is torn, and its next wait is seen as it starts. */
    bool is_same_wait = task->__state && switches == task->nvcsw + task->nivcsw;
    if (!is_same_wait || !begin_wait(head, task))
        release_parked(stepper, head_index);
    else if (!announce_parked(stepper, head_index))
        bpf_map_delete_elem(&blocked, &head->tid);
    return 0;
}

/*
 * Stamps a process whose code may have changed. It runs whenever the lock of an address space is
 * released, which is after perf has reported the change and before the new code can run.
 */
SEC("raw_tp")
int on_mapping(void *context)
{
    (void)context;
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_registers *registers = user_registers_of(task);
    uint64_t call = registers->syscall;
    if (call == SYSCALL_MMAP || call == SYSCALL_MPROTECT || call == SYSCALL_PKEY_MPROTECT) {
        if (!(SYSCALL_ARGUMENT_3(registers) & PROT_EXEC) &&
            !(task->personality & READ_IMPLIES_EXEC))
            return 0;
    } else if (call != SYSCALL_EXECVE && call != SYSCALL_EXECVEAT && call != SYSCALL_MREMAP &&
               call != SYSCALL_SHMAT && call != SYSCALL_REMAP_FILE_PAGES) {
        return 0;
    }
    int32_t pid = pid_of(task);
    struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    if (call == SYSCALL_MREMAP) {
        struct notice notice = {bpf_ktime_get_ns(), SYSCALL_ARGUMENT_1(registers), pid,
                                NOTICE_MOVED};
        if (!(SYSCALL_ARGUMENT_4(registers) & MREMAP_FIXED) &&
            !(process && find_mapping(process->layout, notice.subject)))
            return 0;
        if (bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0))
            __sync_fetch_and_add(&settings.lost_moves, 1);
    }
    if (process)
        process->changed = bpf_ktime_get_ns();
    return 0;
}

/* On sched_process_fork(parent, child). */
SEC("raw_tp")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent = bpf_get_current_task_btf(), *child = (void *)context->args[1];
    struct target_state *target = target_of(pid_of(parent), tid_of(parent));
    if (!target || !target->is_inherited)
        return 0;
    struct target_state inherited = {.target = target->target, .is_inherited = true};
    int32_t tid = thread_id(context->args[1]);
    uint32_t key = TARGET_PROCESS(tid);
    if (BPF_CORE_READ(child, tgid) == parent->tgid) {
        if (target_of(pid_of(parent), 0))
            return 0;
        key = TARGET_THREAD(tid);
    }
    bpf_map_update_elem(&targets, &key, &inherited, BPF_ANY);
    return 0;
}

/* On sched_process_exit, so that whoever gets the id next is no target. */
SEC("raw_tp")
int on_exit(void *context)
{
    (void)context;
    struct task_struct *task = bpf_get_current_task_btf();
    uint32_t key = TARGET_THREAD(tid_of(task));
    bpf_map_delete_elem(&targets, &key);
    key = TARGET_PROCESS(pid_of(task));
    if (!task->signal->live.counter)
        bpf_map_delete_elem(&targets, &key);
    return 0;
}

/* The rest are run by user space, with BPF_PROG_TEST_RUN. */

/*
 * (page, layout, status): finishes a parked stack into `finished` and returns 0, or returns the
 * binary whose table it needs. Without a layout, the stack is given up with that status.
 */
SEC("raw_tp")
int resume(struct bpf_raw_tracepoint_args *context)
{
    struct stepper *stepper = array_at(&scratch, settings.spare_slot);
    struct record *result = array_at(&finished, 0);
    uint32_t head_index = context->args[0];
    uint64_t layout = context->args[1];
    if (!stepper || !result || !unpark(stepper, head_index))
        return 0;
    if (stepper->origin.is_kernel_only) {
        stepper->record.head.status = STACK_KERNEL_ONLY;
    } else if (stepper->record.head.status != STACK_UNSUPPORTED_ABI && layout) {
        if (!walk_stack(stepper, layout, true))
            return stepper->wanted_binary;
    } else {
        keep_innermost(stepper, layout ? STACK_UNSUPPORTED_ABI : context->args[2]);
    }
    uint64_t size = record_size(&stepper->record.head);
    BOUND(size);
    if (size <= sizeof(*result))
        bpf_probe_read_kernel(result, size, &stepper->record);
    release_parked(stepper, head_index);
    return 0;
}

/* (pid, layout, time). An update from user space would overwrite `changed` as well. */
SEC("raw_tp")
int publish(struct bpf_raw_tracepoint_args *context)
{
    int32_t pid = context->args[0];
    volatile struct process_state *process = bpf_map_lookup_elem(&processes, &pid);
    if (process) {
        process->layout = context->args[1];
        process->published = context->args[2];
    }
    return 0;
}

/* Notes the caller's PID namespace. */
SEC("raw_tp")
int identify(void *context)
{
    (void)context;
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, settings.pid_level = BPF_CORE_READ(pid, level));
    settings.pid_namespace = (uint64_t)BPF_CORE_READ(upid, ns);
    return 0;
}
