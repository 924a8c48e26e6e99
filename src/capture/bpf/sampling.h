/* The steps that make a sample, whatever fired it. */
#pragma once

#include "capture/bpf/parking.h"
#include "capture/bpf/tasks.h"

#define MAX_NESTING_SLOTS 8

INLINE void count_loss(uint32_t event, enum kernel_loss cause, uint64_t count)
{
    struct event_state *state = array_at(&events, event);
    if (!state)
        return;
    __sync_fetch_and_add(&state->lost[cause], count);
    if (!state->first_loss_time)
        state->first_loss_time = bpf_ktime_get_ns();
}

/* The kernel never lets the programs of counters nest, so they need not claim their slot. */
INLINE struct stepper *counter_slot(void)
{
    return array_at(&scratch, bpf_get_smp_processor_id() * settings.slots_per_cpu);
}

/* Probes can be interrupted and preempted. Gives the slot's index, or -1. */
SEPARATE int claim_slot(void)
{
    uint32_t first = bpf_get_smp_processor_id() * settings.slots_per_cpu;
    for (uint32_t i = 1; i <= MAX_NESTING_SLOTS && i < settings.slots_per_cpu; i++) {
        struct stepper *stepper = array_at(&scratch, first + i);
        if (stepper && !__sync_val_compare_and_swap(&stepper->is_claimed, 0, 1))
            return first + i;
    }
    return -1;
}

INLINE void begin_record(struct stepper *stepper, struct task_struct *task, uint32_t event,
                         uint64_t time, uint64_t period)
{
    stepper->record.head = (struct record_head){
        .time = time,
        .period = period,
        .pid = pid_of(task),
        .tid = tid_of(task),
        .event = event,
        .cpu = bpf_get_smp_processor_id(),
        .status = STACK_KERNEL_ONLY,
        .is_idle = !task->pid,
    };
    stepper->origin.reached_by = REACHED_BY_INTERRUPT;
}

INLINE void add_kernel_stack(struct stepper *stepper, void *context, bool has_exact_top)
{
    long size = bpf_get_stack(context, stepper->record.words, MAX_KERNEL_FRAMES * WORD_SIZE, 0);
    stepper->record.head.kernel_depth = size > 0 ? (uint64_t)size / WORD_SIZE : 0;
    stepper->record.head.has_exact_kernel_top = has_exact_top;
}

INLINE bool has_user_stack(struct task_struct *task)
{
    return task->mm && !(task->flags & (PF_KTHREAD | PF_EXITING | PF_IO_WORKER | PF_USER_WORKER)) &&
           !READ_BIT(task, in_execve);
}

/* Notes what uprobes have done to a task: replaced return addresses, and a displaced instruction.
 */
SEPARATE int note_uprobes(struct stepper *stepper, uint64_t task_address)
{
    STEPPER_ASSUME(stepper);
    struct task_struct *task = (void *)task_address;
    struct origin *origin = &stepper->origin;
    struct uprobe_task *probed = BPF_CORE_READ(task, utask);
    struct return_instance *instance = BPF_CORE_READ(probed, return_instances);
    origin->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    for (uint32_t i = 0; i < MAX_HIJACKED; i++) {
        origin->hijacked[i].slot = 0;
        if (!instance)
            continue;
        origin->hijacked[i].slot = BPF_CORE_READ(instance, stack);
        origin->hijacked[i].address = BPF_CORE_READ(instance, orig_ret_vaddr);
        instance = BPF_CORE_READ(instance, next);
    }
    uint64_t *ip = &origin->registers[REGISTER_IP], displaced = BPF_CORE_READ(probed, xol_vaddr);
    if (BPF_CORE_READ(probed, active_uprobe) && *ip - displaced < 16)
        *ip += BPF_CORE_READ(probed, vaddr) - displaced;
    return 0;
}

/* Makes the registers in stepper->user the start of a walk; false if they cannot be walked. */
INLINE bool set_origin(struct stepper *stepper, struct task_struct *task)
{
    load_registers(stepper->origin.registers, &stepper->user);
    stepper->origin.trampoline = 0;
    if ((uint16_t)stepper->user.cs != USER_64_BIT_CS) {
        keep_innermost(stepper, STACK_UNSUPPORTED_ABI);
        return false;
    }
    if (bpf_core_field_exists(task->utask) && task->utask)
        note_uprobes(stepper, address_of(task));
    return true;
}

/* Adds the current task's user stack from stepper->user; false if the sample was parked instead. */
SEPARATE int add_user_stack(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    struct task_struct *task = bpf_get_current_task_btf();
    struct record_head *head = &stepper->record.head;
    if (!set_origin(stepper, task))
        return true;
    if (!head->pid) {
        keep_innermost(stepper, STACK_UNKNOWN_MAPPINGS);
        return true;
    }
    uint64_t layout = layout_of(task, head);
    if (layout && walk_stack(stepper, layout, false))
        return true;
    if (park_current(stepper))
        return false;
    if (!layout)
        keep_innermost(stepper, STACK_PARKING_FULL);
    head->status = STACK_PARKING_FULL;
    return true;
}

/* Fills stepper->user for a task that is in the kernel; false if it has no stack to walk. */
SEPARATE int take_saved_registers(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!has_user_stack(task))
        return false;
    bpf_probe_read_kernel(&stepper->user, sizeof(stepper->user), user_registers_of(task));
    if (stepper->user.syscall == NOT_A_SYSCALL)
        settle_uprobe_trap(&stepper->user);
    /* This system call rewrites ip and sp, one after the other. */
    if (stepper->user.syscall == SYSCALL_URETPROBE) {
        stepper->record.head.status = STACK_URETPROBE;
        return false;
    }
    return true;
}

INLINE bool add_interrupted_user_stack(struct stepper *stepper)
{
    return !take_saved_registers(stepper) || add_user_stack(stepper);
}

INLINE bool emit_record(struct stepper *stepper, void *context)
{
    uint64_t size = record_size(&stepper->record.head);
    BOUND(size);
    if (size <= sizeof(stepper->record) &&
        !bpf_perf_event_output(context, &rings, BPF_F_CURRENT_CPU, &stepper->record, size))
        return true;
    count_loss(stepper->record.head.event, KERNEL_LOSS_RING_FULL, 1);
    return false;
}
