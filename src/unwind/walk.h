/* The state of one walk; see stepper.h. This header is also compiled for BPF. */
#pragma once

#include "unwind/rule.h"

enum reached_by {
    REACHED_BY_INTERRUPT, /* the sampled instruction, or the one that a signal interrupted */
    REACHED_BY_RULE,
    REACHED_BY_FRAME_POINTER,
};

struct walk {
    uint64_t pc;
    uint32_t known; /* a bit for each valid entry of `registers` */
    uint32_t reached_by;
    uint32_t depth, max_depth;
    uint32_t status;     /* enum stack_status, once the walk has ended */
    uint32_t is_waiting; /* it ended at RULE_WAIT */
    /* Quicker. A rule that needs another register then ends it as STACK_UNSUPPORTED_RULE. */
    uint32_t follows_only_bp;
    uint64_t registers[REGISTER_COUNT];
    uint64_t saved_at[REGISTER_COUNT]; /* where the value is instead, or 0 */

    /* Working space, kept here and off the stack for the sake of BPF's verifier. */
    uint64_t next[REGISTER_COUNT];
    uint32_t next_known, search_row;
    union {
        struct rule rule;
        uint32_t words[WORDS_IN(struct rule)];
    } found;
};

/* Call once the `known` entries of walk->registers are set; they must include IP and SP. */
static inline __attribute__((always_inline)) void walk_begin(struct walk *walk, uint32_t known,
                                                             uint32_t max_depth)
{
    walk->pc = walk->registers[REGISTER_IP];
    walk->known = known;
    walk->reached_by = REACHED_BY_INTERRUPT;
    walk->depth = 0;
    walk->max_depth = max_depth;
    walk->status = STACK_MAX_DEPTH;
    walk->is_waiting = false;
    walk->follows_only_bp = false;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        walk->saved_at[number] = 0;
}
