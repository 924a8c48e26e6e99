#include "capture/relays.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/cleanup.h"
#include "base/macros.h"

static int new_jump_table(int program)
{
    AUTO_CLOSE int table = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "relays", sizeof(uint32_t),
                                          sizeof(program), 1, NULL);
    if (table < 0 || bpf_map_update_elem(table, &(uint32_t){0}, &program, BPF_ANY))
        return -1;
    return take_fd(&table);
}

/* bpf_tail_call(context, jump_table, 0); return 1; */
static int load_relay(int jump_table)
{
    const struct bpf_insn code[] = {
        {BPF_LD | BPF_DW, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = jump_table},
        {0},
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = 0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = 1},
        {BPF_JMP | BPF_EXIT},
    };
    return bpf_prog_load(BPF_PROG_TYPE_TRACEPOINT, "relay", "Dual MIT/GPL", code, ARRAY_SIZE(code),
                         NULL);
}

static bool add_relay(struct relays *relays, int program)
{
    AUTO_CLOSE int new_table = relays->count ? -1 : new_jump_table(program);
    int table = relays->count ? relays->jump_table : new_table;
    int relay = table < 0 ? -1 : load_relay(table);
    if (relay < 0)
        return false;
    take_fd(&new_table);
    relays->jump_table = table;
    relays->fds[relays->count] = relay;
    relays->count++;
    return true;
}

int relays_link(struct relays *relays, int program, int perf_event, uint64_t cookie)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    int link = bpf_link_create(program, perf_event, BPF_PERF_EVENT, &options);
    for (unsigned i = 0; link == -EEXIST && i < ARRAY_SIZE(relays->fds); i++) {
        if (i == relays->count && !add_relay(relays, program))
            return -1;
        link = bpf_link_create(relays->fds[i], perf_event, BPF_PERF_EVENT, &options);
    }
    return MAX(link, -1);
}

void relays_free(struct relays *relays)
{
    if (relays->count)
        close(relays->jump_table);
    while (relays->count)
        close(relays->fds[--relays->count]);
}
