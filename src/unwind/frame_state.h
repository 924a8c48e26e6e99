/* What is known about a function's frame at one instruction, and how instructions change that. */
#pragma once

#include "unwind/instruction.h"
#include "unwind/rows.h"

#define NO_DISTANCE INT32_MIN

struct frame_state {
    /* The CFA less each callee-saved register, then less rsp; or NO_DISTANCE. */
    int32_t distances[CALLEE_SAVED_COUNT + 1];
    uint8_t saved[CALLEE_SAVED_COUNT]; /* as in a rule */
    uint8_t changed;                   /* by index: those that no longer hold the caller's value */
    uint8_t return_register;           /* NO_REGISTER while the return address is on the stack */
    bool is_outermost;
    bool may_be_child; /* between a clone and the test of its result */
    uint16_t unused;   /* states are compared as bytes */
};

/* At a function's first instruction. */
struct frame_state frame_at_entry(void);
struct frame_state frame_outermost(void);

int32_t frame_distance(const struct frame_state *frame, unsigned number);
bool frame_has_pointer(const struct frame_state *frame);
/* Whether nothing leads to the caller any more. */
bool frame_is_lost(const struct frame_state *frame);

/* False if the instruction takes more off the stack than the function can have put there. */
bool frame_apply(struct frame_state *frame, const struct instruction *instruction);
/* Keeps what holds on both paths. False if they cannot belong to the same function. */
bool frame_meet(struct frame_state *frame, const struct frame_state *other);

/* NO_RULE for a lost frame. */
uint32_t frame_rule(const struct frame_state *frame, struct table_builder *builder);
