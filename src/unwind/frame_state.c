#include "unwind/frame_state.h"

#include <string.h>

#define BP_INDEX 1
#define SP_INDEX CALLEE_SAVED_COUNT
#define UNTRACKED (SP_INDEX + 1)
#define MAX_DISTANCE (1 << 30)

static unsigned index_of(unsigned number)
{
    if (number >= REGISTER_R12 && number <= REGISTER_R15)
        return number - REGISTER_R12 + 2;
    if (number == REGISTER_BX || number == REGISTER_BP)
        return number == REGISTER_BP;
    return number == REGISTER_SP ? SP_INDEX : UNTRACKED;
}

struct frame_state frame_outermost(void)
{
    struct frame_state frame = {.return_register = NO_REGISTER, .is_outermost = true};
    for (unsigned i = 0; i <= SP_INDEX; i++)
        frame.distances[i] = NO_DISTANCE;
    return frame;
}

struct frame_state frame_at_entry(void)
{
    struct frame_state frame = frame_outermost();
    frame.is_outermost = false;
    frame.distances[SP_INDEX] = WORD_SIZE;
    return frame;
}

int32_t frame_distance(const struct frame_state *frame, unsigned number)
{
    unsigned index = index_of(number);
    return index == UNTRACKED ? NO_DISTANCE : frame->distances[index];
}

bool frame_has_pointer(const struct frame_state *frame)
{
    return frame->distances[BP_INDEX] == 2 * WORD_SIZE && frame->saved[BP_INDEX] == 2;
}

/* A frame pointer comes first, because it also holds where callees pop their arguments. */
static unsigned cfa_register(const struct frame_state *frame)
{
    if (frame_has_pointer(frame))
        return REGISTER_BP;
    if (frame->distances[SP_INDEX] != NO_DISTANCE)
        return REGISTER_SP;
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (frame->distances[i] != NO_DISTANCE)
            return callee_saved_register(i);
    return NO_REGISTER;
}

bool frame_is_lost(const struct frame_state *frame)
{
    return !frame->is_outermost && cfa_register(frame) == NO_REGISTER;
}

/* The distance of the address `amount` above a register. */
static int32_t distance_of(const struct frame_state *frame, unsigned number, int64_t amount)
{
    int64_t base = frame_distance(frame, number), distance = base - amount;
    bool is_known = base != NO_DISTANCE && distance > -MAX_DISTANCE && distance < MAX_DISTANCE;
    return is_known ? (int32_t)distance : NO_DISTANCE;
}

static void assign(struct frame_state *frame, unsigned number, int32_t distance)
{
    unsigned index = index_of(number);
    if (index != UNTRACKED)
        frame->distances[index] = distance;
    if (index < SP_INDEX)
        frame->changed |= 1U << index;
}

static void store(struct frame_state *frame, unsigned number, int32_t slot)
{
    unsigned index = index_of(number);
    if (index < SP_INDEX && !frame->saved[index] && !(frame->changed >> index & 1) &&
        slot > WORD_SIZE && slot <= UINT8_MAX * WORD_SIZE && slot % WORD_SIZE == 0)
        frame->saved[index] = slot / WORD_SIZE;
}

static void load(struct frame_state *frame, unsigned number, int32_t slot)
{
    unsigned index = index_of(number);
    assign(frame, number, NO_DISTANCE);
    if (index < SP_INDEX && frame->saved[index] && frame->saved[index] * WORD_SIZE == slot) {
        frame->saved[index] = 0;
        frame->changed &= ~(1U << index);
    }
}

static void lose(struct frame_state *frame)
{
    *frame = frame_at_entry();
    frame->distances[SP_INDEX] = NO_DISTANCE;
}

static void pop(struct frame_state *frame, unsigned number)
{
    int32_t slot = frame->distances[SP_INDEX];
    assign(frame, REGISTER_SP, distance_of(frame, REGISTER_SP, WORD_SIZE));
    load(frame, number, slot);
    if (slot == WORD_SIZE && index_of(number) == UNTRACKED)
        frame->return_register = number;
}

/* vfork keeps its return address in a register across the system call. Nothing more is followed. */
static void apply_with_return_in_register(struct frame_state *frame,
                                          const struct instruction *instruction)
{
    const uint32_t kernel_writes = 1U << REGISTER_AX | 1U << REGISTER_CX | 1U << REGISTER_R11;
    enum operation operation = instruction->operation;
    uint32_t written = operation == OPERATION_SYSTEM_CALL ? kernel_writes : instruction->written;
    uint32_t needed = 1U << frame->return_register | 1U << REGISTER_SP | CALLEE_SAVED_REGISTERS;
    if (operation == OPERATION_PUSH && instruction->source == frame->return_register) {
        frame->return_register = NO_REGISTER;
        frame->distances[SP_INDEX] = WORD_SIZE;
    } else if ((operation != OPERATION_SET && operation != OPERATION_SYSTEM_CALL) ||
               (written & needed)) {
        lose(frame);
    }
}

bool frame_apply(struct frame_state *frame, const struct instruction *instruction)
{
    if (frame->is_outermost)
        return true;
    if (frame->return_register != NO_REGISTER) {
        apply_with_return_in_register(frame, instruction);
        return true;
    }
    unsigned destination = instruction->destination, source = instruction->source;
    switch (instruction->operation) {
    case OPERATION_ADD:
        assign(frame, destination, distance_of(frame, source, instruction->amount));
        break;
    case OPERATION_LOAD:
        load(frame, destination, distance_of(frame, source, instruction->amount));
        break;
    case OPERATION_STORE:
        /* Before a tail call, V8 moves the return address to make room for arguments. */
        if (distance_of(frame, destination, instruction->amount) == WORD_SIZE)
            lose(frame);
        store(frame, source, distance_of(frame, destination, instruction->amount));
        break;
    case OPERATION_PUSH:
        assign(frame, REGISTER_SP, distance_of(frame, REGISTER_SP, -WORD_SIZE));
        store(frame, source, frame->distances[SP_INDEX]);
        break;
    case OPERATION_POP:
        pop(frame, destination);
        break;
    case OPERATION_LEAVE:
        assign(frame, REGISTER_SP, frame->distances[BP_INDEX]);
        pop(frame, REGISTER_BP);
        break;
    default:
        for (uint32_t left = instruction->written; left; left &= left - 1)
            assign(frame, __builtin_ctz(left), NO_DISTANCE);
    }
    int32_t depth = frame->distances[SP_INDEX];
    if (depth == NO_DISTANCE)
        return true;
    /* A slot above which the stack has shrunk is free, unless it holds the only copy. */
    for (unsigned i = 0; instruction->operation != OPERATION_STORE && i < CALLEE_SAVED_COUNT; i++)
        if ((instruction->operation == OPERATION_POP || destination == REGISTER_SP) &&
            frame->saved[i] * WORD_SIZE > depth && !(frame->changed >> i & 1))
            frame->saved[i] = 0;
    return depth >= WORD_SIZE || frame->return_register != NO_REGISTER;
}

bool frame_meet(struct frame_state *frame, const struct frame_state *other)
{
    if (frame->is_outermost != other->is_outermost || frame->may_be_child != other->may_be_child ||
        frame->return_register != other->return_register)
        return false;
    for (unsigned i = 0; i <= SP_INDEX; i++)
        if (frame->distances[i] != other->distances[i])
            frame->distances[i] = NO_DISTANCE;
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (frame->saved[i] != other->saved[i])
            frame->saved[i] = 0;
    frame->changed |= other->changed;
    return !frame_is_lost(frame);
}

uint32_t frame_rule(const struct frame_state *frame, struct table_builder *builder)
{
    if (frame->is_outermost)
        return number_rule(builder, (struct rule){.kind = RULE_OUTERMOST});
    unsigned base = cfa_register(frame);
    if (base == NO_REGISTER)
        return NO_RULE;
    if (frame->return_register != NO_REGISTER) {
        struct general_rule general = {{.base = REGISTER_SP}};
        general.registers[REGISTER_IP] =
            (struct register_rule){RECOVER_AS_REGISTER, frame->return_register};
        return number_general_rule(builder, &general, false);
    }
    struct rule rule = {frame_distance(frame, base),
                        frame->may_be_child ? RULE_AFTER_CLONE : RULE_SIMPLE, base};
    memcpy(rule.saved, frame->saved, sizeof(rule.saved));
    return number_rule(builder, rule);
}
