#include "capture/frame_chain.h"

#include <linux/perf_event.h>

#include "capture/bpf/shared.h"

uint32_t take_kernel_chain(struct cursor *chain, uint32_t kernel_binary, struct frame *frames)
{
    uint32_t depth = 0;
    while (cursor_left(chain)) {
        uint64_t address = cursor_u64(chain);
        if (address == PERF_CONTEXT_USER)
            break;
        if (address < PERF_CONTEXT_MAX && depth < MAX_KERNEL_FRAMES) {
            frames[depth] = (struct frame){address, kernel_binary, depth > 0};
            depth++;
        }
    }
    return depth;
}

static struct rule rule_for(const struct frame_chain *chain, const struct frame *frame)
{
    struct rule rule;
    const struct unwind_table *table = table_store_get(chain->tables, frame->binary, &rule);
    return table ? unwind_table_find(table, frame_lookup_offset(frame)) : rule;
}

/* With nothing to say otherwise, the user's choice of this way to walk is taken at its word. */
static bool keeps_frame_pointer(struct rule rule)
{
    if (rule.kind == RULE_SIMPLE)
        return rule.cfa_register == REGISTER_BP && rule.operand == 2 * WORD_SIZE;
    return rule.kind == RULE_NONE || rule.kind == RULE_FRAME_POINTER || rule.kind == RULE_STOP;
}

enum stack_status check_frame_chain(struct frame_chain *chain, struct frame *frames,
                                    uint32_t *depth, uint32_t capacity)
{
    bool is_first = true, may_skip = false, has_gap = false;
    if (!cursor_left(&chain->addresses))
        return STACK_KERNEL_ONLY;
    for (; cursor_left(&chain->addresses); is_first = false) {
        uint64_t address = cursor_u64(&chain->addresses);
        const struct mapping *mapping = image_find(chain->image, address - !is_first, chain->time);
        if (!mapping && !is_first)
            break;
        /* Inside execve the registers still belong to the program that is gone. */
        if (!mapping && *depth)
            return STACK_KERNEL_ONLY;
        if (*depth + may_skip >= capacity)
            return STACK_MAX_DEPTH;
        if (may_skip)
            frames[(*depth)++] = (struct frame){0, BINARY_UNKNOWN, false};
        has_gap |= may_skip;
        struct frame *frame = &frames[(*depth)++];
        *frame = mapping_frame(mapping, address, !is_first);
        if (chain->abi != PERF_SAMPLE_REGS_ABI_64)
            return STACK_UNSUPPORTED_ABI;
        if (!mapping)
            return STACK_UNKNOWN_MAPPINGS;
        struct rule rule = rule_for(chain, frame);
        if (rule.kind == RULE_OUTERMOST || rule.kind == RULE_FIBER_ENTRY)
            return has_gap ? STACK_FRAME_POINTER : STACK_COMPLETE;
        may_skip = !keeps_frame_pointer(rule);
    }
    return STACK_FRAME_POINTER;
}
