/* The few kernel types in use. libbpf adjusts the offsets of these fields when it loads us. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "capture/bpf/shared.h"

#define INLINE static inline __attribute__((always_inline))
/* Global, so that the verifier checks it once and by itself. Its pointers may be null. */
#define SEPARATE __attribute__((noinline))

/* libbpf's macro has a path for a size that no field has, on which the analyser trips. */
#ifdef __clang_analyzer__
#define READ_BIT BPF_CORE_READ_BITFIELD_PROBED
#else
#define READ_BIT BPF_CORE_READ_BITFIELD
#endif

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_FORKNOEXEC 0x40
#define PF_USER_WORKER 0x4000
#define PF_KTHREAD 0x200000
#define TASK_UNINTERRUPTIBLE 0x2
#define READ_IMPLIES_EXEC 0x400000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    unsigned long start_stack;
    struct uprobes_state uprobes_state;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct uprobe *active_uprobe;
    struct return_instance *return_instances;
};

struct thread_struct {
    unsigned long fsbase;
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct thread_info {
    uint32_t cpu;
};

struct sched_entity {
    uint64_t sum_exec_runtime;
};

struct task_struct {
    struct sched_entity se;
    struct thread_info thread_info;
    unsigned int __state, flags, personality;
    unsigned in_execve : 1, in_iowait : 1;
    int pid, tgid;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct uprobe_task *utask;
    uint64_t start_time, self_exec_id;
    unsigned long nvcsw, nivcsw, sas_ss_sp, sas_ss_size;
    struct thread_struct thread;
};

struct perf_event_attr {
    uint64_t sig_data;
};

typedef struct {
    long value;
} local64_t;

struct perf_event {
    local64_t count;
    struct perf_event_attr attr;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* Keeps the compiler from moving or merging a bounds check that the verifier must see. */
#define BOUND(variable) __asm__ volatile("" : "+r"(variable))
