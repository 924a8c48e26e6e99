/* Loads a BPF program called "spinner", attaches it to nothing, and has the kernel run it. */
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LENGTH 1000

int main(void)
{
    static struct bpf_insn code[LENGTH] = {{BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1}};
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){BPF_ALU64 | BPF_MUL | BPF_K, .imm = 77};
    code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                  .insn_cnt = LENGTH,
                                  .prog_name = "spinner"},
                          run;
    static char packet[64];
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "Dual MIT/GPL";
    run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof(packet);
    run.test.repeat = 1000;
    while (clock() < CLOCKS_PER_SEC / 10)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
            return 1;
    return 0;
}
