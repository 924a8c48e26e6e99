/* What the BPF programs know about the processor. */
#pragma once

#include "capture/bpf/kernel.h"
#include "unwind/walk.h"

#define SYSCALL_MMAP 9
#define SYSCALL_MPROTECT 10
#define SYSCALL_MREMAP 25
#define SYSCALL_SHMAT 30
#define SYSCALL_EXECVE 59
#define SYSCALL_REMAP_FILE_PAGES 216
#define SYSCALL_EXECVEAT 322
#define SYSCALL_PKEY_MPROTECT 329
#define SYSCALL_URETPROBE 335
#define NOT_A_SYSCALL (-1ULL)

#define RED_ZONE 128
#define USER_64_BIT_CS 0x33
#define BREAKPOINT 0xcc
#define RETURN 0xc3
#define PUSH_BP 0x55
#define ENDBR64 0xfa1e0ff3
#define DIRECT_CALL 0xe8
#define MAX_STUB_SIZE 256

/* The kernel's pt_regs, whose layout is fixed. */
struct cpu_registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    uint64_t syscall, ip, cs, flags, sp, ss;
};

#define SYSCALL_ARGUMENT_1(registers) ((registers)->di)
#define SYSCALL_ARGUMENT_3(registers) ((registers)->dx)
#define SYSCALL_ARGUMENT_4(registers) ((registers)->r10)

INLINE bool is_user_mode(uint64_t cs)
{
    return (cs & 3) != 0;
}

INLINE struct cpu_registers *user_registers_of(struct task_struct *task)
{
    return (struct cpu_registers *)bpf_task_pt_regs(task);
}

/* An NMI can land in the kernel's entry code before that has saved all the user's registers. */
INLINE bool are_being_saved(const struct cpu_registers *user, uint64_t kernel_sp)
{
    return (int64_t)kernel_sp >= 0 || kernel_sp - (uint64_t)user - 1 < sizeof(*user);
}

INLINE void load_registers(uint64_t *to, const struct cpu_registers *from)
{
    to[REGISTER_AX] = from->ax;
    to[REGISTER_DX] = from->dx;
    to[REGISTER_CX] = from->cx;
    to[REGISTER_BX] = from->bx;
    to[REGISTER_SI] = from->si;
    to[REGISTER_DI] = from->di;
    to[REGISTER_BP] = from->bp;
    to[REGISTER_SP] = from->sp;
    to[REGISTER_R8] = from->r8;
    to[REGISTER_R9] = from->r9;
    to[REGISTER_R10] = from->r10;
    to[REGISTER_R11] = from->r11;
    to[REGISTER_R12] = from->r12;
    to[REGISTER_R13] = from->r13;
    to[REGISTER_R14] = from->r14;
    to[REGISTER_R15] = from->r15;
    to[REGISTER_IP] = from->ip;
}

INLINE bool starts_with_a_frame(uint64_t function)
{
    uint64_t code = 0;
    bpf_probe_read_user(&code, sizeof(code), (void *)function);
    return (uint8_t)((uint32_t)code == ENDBR64 ? code >> 32 : code) == PUSH_BP;
}

/*
 * Whether the top of the stack returns from a direct call to just before `pc`. In a function that
 * has made a frame, such a word is a leftover.
 */
SEPARATE int is_in_frameless_stub(uint64_t pc, uint64_t sp)
{
    uint64_t top = 0;
    struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t distance;
    } call = {0};
    if (bpf_probe_read_user(&top, sizeof(top), (void *)sp) || pc - top + INT32_MAX > UINT32_MAX)
        return false;
    bpf_probe_read_user(&call, sizeof(call), (void *)(top - sizeof(call)));
    uint64_t callee = top + call.distance;
    return call.opcode == DIRECT_CALL && pc - callee < MAX_STUB_SIZE &&
           (pc == callee || !starts_with_a_frame(callee));
}

/* 1 or 2 if the top of the stack is a register that a push of that length stores; else 0. */
INLINE uint64_t length_of_last_push(const struct cpu_registers *registers)
{
    uint64_t top = 0;
    if (bpf_probe_read_user(&top, sizeof(top), (void *)registers->sp))
        return 0;
    if (top == registers->bx || top == registers->bp || top == registers->ax ||
        top == registers->cx || top == registers->dx || top == registers->si ||
        top == registers->di)
        return 1;
    return top == registers->r12 || top == registers->r13 || top == registers->r14 ||
                   top == registers->r15
               ? 2
               : 0;
}

/*
 * While the kernel handles a uprobe, the saved ip is at first past the breakpoint, although the
 * probed instruction has not run; and an emulated push moves sp a moment before ip. Either would
 * select the wrong rule at a function that starts with a push. Padding between functions is made of
 * breakpoints too, so an aligned address is never taken to be past one.
 */
INLINE void settle_uprobe_trap(struct cpu_registers *registers)
{
    bool is_aligned = registers->ip % 16 == 0;
    uint8_t code = 0;
    bpf_probe_read_user(&code, 1, (void *)(registers->ip - !is_aligned));
    if (code != BREAKPOINT)
        return;
    uint64_t pushed = length_of_last_push(registers);
    if (is_aligned)
        registers->ip += pushed;
    else if (pushed != 1)
        registers->ip--;
}
