/*
 * The one stack walker, compiled for BPF, for stack copies and for a signal handler. It takes no
 * lock and allocates nothing. Its host defines `struct stepper` with a member `struct walk walk`,
 * includes this header, defines the host_ functions, and calls step() until it returns false.
 */
#pragma once

#include "unwind/walk.h"

#define STEPPER_INLINE static inline __attribute__((always_inline))
/* BPF makes these functions global, so that the verifier checks each of them only once. */
#ifndef STEPPER_FUNCTION
#define STEPPER_FUNCTION static __attribute__((unused))
#endif
#ifndef STEPPER_ASSUME
#define STEPPER_ASSUME(pointer) (void)(pointer)
#endif

/* Reads a word of the stack. The next read is likely to be a little higher, unless `is_stray`. */
STEPPER_INLINE bool host_read(struct stepper *stepper, uint64_t address, bool is_stray,
                              uint64_t *word);
/* The eight bytes of code at walk.pc, or 0 if they cannot be read. */
STEPPER_INLINE uint64_t host_code(struct stepper *stepper);
/* The rule for an address, never NULL. The table it came from becomes the current one. */
STEPPER_INLINE const struct rule *host_rule(struct stepper *stepper, uint64_t address);
/* A word of the current table, or 0 beyond its end. */
STEPPER_INLINE uint32_t host_table_word(struct stepper *stepper, uint32_t index);
/* Stores walk.pc as frame number walk.depth. */
STEPPER_INLINE void host_emit(struct stepper *stepper, bool is_return);
/* The return address `address`, found at `slot`, as it was before any return probe changed it. */
STEPPER_INLINE uint64_t host_true_return(struct stepper *stepper, uint64_t slot, uint64_t address);

/* Keeps the compiler from turning arithmetic back into branches, or moving a bounds check. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* Leaves the current table's rule for a file offset in walk.found. For use by host_rule. */
STEPPER_FUNCTION int search_table(struct stepper *stepper, uint64_t offset)
{
    STEPPER_ASSUME(stepper);
    uint64_t page = (offset >> TABLE_PAGE_BITS) - host_table_word(stepper, 0);
    uint32_t number = 0;
    if (page < host_table_word(stepper, 1)) {
        uint32_t wanted = (uint32_t)offset << ROW_RULE_BITS | ((1U << ROW_RULE_BITS) - 1);
        uint32_t row = host_table_word(stepper, WORDS_IN(struct table_header) + page) - 1;
        uint32_t end = host_table_word(stepper, WORDS_IN(struct table_header) + page + 1);
        stepper->walk.search_row = row;
        for (uint32_t stride = 1U << TABLE_PAGE_BITS; stride; stride >>= 1) {
            row = *(volatile uint32_t *)&stepper->walk.search_row + stride;
            if (row < end && host_table_word(stepper, row) <= wanted)
                stepper->walk.search_row = row;
        }
        number = host_table_word(stepper, stepper->walk.search_row) & ((1U << ROW_RULE_BITS) - 1);
    }
    uint32_t first = host_table_word(stepper, 2) + number * WORDS_IN(struct rule);
    for (uint32_t i = 0; i < WORDS_IN(struct rule); i++)
        stepper->walk.found.words[i] = host_table_word(stepper, first + i);
    return 0;
}

STEPPER_INLINE bool stop_walk(struct stepper *stepper, enum stack_status status)
{
    stepper->walk.status = status;
    return false;
}

/* Saved registers are read only when a rule needs them, which few do. */
STEPPER_INLINE bool get_register(struct stepper *stepper, uint64_t number, uint64_t *value)
{
    struct walk *walk = &stepper->walk;
    OPAQUE(number);
    if (number >= REGISTER_COUNT)
        return stop_walk(stepper, STACK_UNSUPPORTED_RULE);
    uint64_t slot = walk->saved_at[number];
    *value = walk->registers[number];
    if (slot)
        return host_read(stepper, slot, true, value) || stop_walk(stepper, STACK_UNREADABLE);
    return (walk->known >> number & 1) || stop_walk(stepper, STACK_UNSUPPORTED_RULE);
}

/*
 * A return address of zero is how a thread's or fiber's creator marks the end. But wrong CFI finds
 * zeros too, nearly always in a leaf or at a place where no call could have put its address.
 */
STEPPER_INLINE bool enter_caller(struct stepper *stepper, uint64_t pc, uint64_t sp)
{
    struct walk *walk = &stepper->walk;
    if (!pc) {
        bool is_end = walk->reached_by != REACHED_BY_INTERRUPT && sp % CALL_ALIGNMENT == 0;
        return stop_walk(stepper, is_end ? STACK_COMPLETE : STACK_BAD_RETURN_ADDRESS);
    }
    if (pc == walk->pc && sp == walk->registers[REGISTER_SP])
        return stop_walk(stepper, STACK_UNSUPPORTED_RULE);
    walk->pc = pc;
    walk->registers[REGISTER_SP] = sp;
    walk->reached_by = REACHED_BY_RULE;
    return true;
}

/* Without branches: which registers a function saves is as good as random. */
STEPPER_INLINE void note_saved_register(struct walk *walk, const struct rule *rule, unsigned index,
                                        uint64_t cfa)
{
    uint64_t *slot = &walk->saved_at[callee_saved_register(index)], below = rule->saved[index];
    int64_t mask = -below;
    OPAQUE(mask);
    mask >>= 63;
    OPAQUE(mask);
    *slot ^= (*slot ^ (cfa - below * WORD_SIZE)) & mask;
}

STEPPER_INLINE bool step_simply(struct stepper *stepper, const struct rule *rule)
{
    struct walk *walk = &stepper->walk;
    uint64_t cfa = walk->registers[REGISTER_SP], pc;
    if (rule->cfa_register != REGISTER_SP && !get_register(stepper, rule->cfa_register, &cfa))
        return false;
    cfa += rule->operand;
    if (!host_read(stepper, cfa - WORD_SIZE, false, &pc))
        return stop_walk(stepper, STACK_UNREADABLE);
    if (walk->follows_only_bp) {
        note_saved_register(walk, rule, SAVED_BP, cfa);
        walk->known &= 1U << REGISTER_BP | 1U << REGISTER_SP;
    } else {
#pragma GCC unroll 6
        for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
            note_saved_register(walk, rule, i, cfa);
        walk->known &= CALLEE_SAVED_REGISTERS | 1U << REGISTER_SP;
    }
    return enter_caller(stepper, host_true_return(stepper, cfa - WORD_SIZE, pc), cfa);
}

/* Leaves one of the caller's registers in walk.next, and marks it in walk.next_known. */
STEPPER_FUNCTION int recover_register(struct stepper *stepper, uint32_t first_word, uint64_t number,
                                      uint64_t cfa)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    union {
        uint32_t word;
        struct register_rule rule;
    } read = {host_table_word(stepper, first_word + WORDS_IN(struct cfa_rule) + number)};
    struct register_rule rule = read.rule;
    uint64_t value = cfa;
    if (rule.recovery == RECOVER_AT_REGISTER && rule.base == REGISTER_BP) {
        /* GCC leaves such rules standing after the epilogue has popped rbp. */
        if (!get_register(stepper, REGISTER_BP, &value))
            return 0;
        if (value < walk->registers[REGISTER_SP] || value >= cfa)
            rule.recovery = RECOVER_SAME;
    } else if (rule.recovery >= RECOVER_AT_REGISTER && !get_register(stepper, rule.base, &value)) {
        return 0;
    }
    value += rule.offset;
    if (rule.recovery == RECOVER_NEVER)
        return stop_walk(stepper, STACK_UNSUPPORTED_RULE);
    if (rule.recovery == RECOVER_SAME) {
        if (number == REGISTER_SP)
            value = cfa;
        else if (!(CALLEE_SAVED_REGISTERS >> number & 1))
            return stop_walk(stepper, STACK_UNSUPPORTED_RULE);
        else if (!get_register(stepper, number, &value))
            return 0;
    } else if (rule.recovery == RECOVER_AT_CFA || rule.recovery == RECOVER_AT_REGISTER) {
        uint64_t slot = value;
        if (!host_read(stepper, slot, false, &value))
            return stop_walk(stepper, STACK_UNREADABLE);
        if (number == REGISTER_IP)
            value = host_true_return(stepper, slot, value);
    }
    OPAQUE(number);
    if (number >= REGISTER_COUNT)
        return 0;
    walk->next[number] = value;
    walk->next_known |= 1U << number;
    return 1;
}

STEPPER_FUNCTION int step_generally(struct stepper *stepper, uint32_t first_word)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    union {
        uint32_t words[WORDS_IN(struct cfa_rule)];
        struct cfa_rule rule;
    } read;
    for (uint32_t i = 0; i < WORDS_IN(struct cfa_rule); i++)
        read.words[i] = host_table_word(stepper, first_word + i);
    uint64_t cfa, index = 0;
    if (!get_register(stepper, read.rule.base, &cfa) ||
        (read.rule.scale && !get_register(stepper, read.rule.index, &index)))
        return false;
    cfa += index * read.rule.scale + read.rule.offset;
    if (read.rule.is_indirect && !host_read(stepper, cfa, false, &cfa))
        return stop_walk(stepper, STACK_UNREADABLE);
    cfa += read.rule.addend;

    walk->next_known = 0;
    for (uint32_t number = 0; number < REGISTER_COUNT; number++)
        recover_register(stepper, first_word, number, cfa);
    if (~walk->next_known & (1U << REGISTER_IP | 1U << REGISTER_SP))
        return walk->status == STACK_UNREADABLE ? false
                                                : stop_walk(stepper, STACK_UNSUPPORTED_RULE);
    if (!enter_caller(stepper, walk->next[REGISTER_IP], walk->next[REGISTER_SP]))
        return false;
    for (uint32_t number = 0; number < REGISTER_COUNT; number++) {
        walk->registers[number] = walk->next[number];
        walk->saved_at[number] = 0;
    }
    walk->known = walk->next_known;
    return true;
}

/*
 * In a prologue or epilogue rbp still, or again, belongs to the caller, and following it would
 * skip a frame. Gives the CFA's distance from rsp at the instructions in question, else 0.
 */
STEPPER_INLINE uint32_t cfa_outside_frame(uint64_t code)
{
    bool sets_rbp = (code & 0xffffff) == 0xe58948 || (code & 0xffffff) == 0xec8b48;
    bool pushes_rbp = (uint32_t)code == 0xe5894855 || (uint32_t)code == 0xec8b4855;
    bool is_endbr64 = (uint32_t)code == 0xfa1e0ff3 && (uint8_t)(code >> 32) == 0x55;
    bool returns = (uint8_t)code == 0xc3 || (uint8_t)code == 0xc2;
    /* HotSpot touches the stack before it pushes, and polls for a safepoint after it pops. */
    bool touches = (code & 0xff00000000ffffff) == 0x5500000000248489;
    bool polls = (code & 0xff00000000ffffff) == 0x0f00000000a73b49 ||
                 (code & 0x00ff00000000ffff) == 0x00c300000000870f;
    if (sets_rbp)
        return 2 * WORD_SIZE;
    return pushes_rbp || is_endbr64 || returns || touches || polls ? WORD_SIZE : 0;
}

STEPPER_FUNCTION int step_by_frame_pointer(struct stepper *stepper, uint32_t is_certain)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    uint64_t sp = walk->registers[REGISTER_SP], cfa = sp, pc, frame;
    if (!is_certain && walk->reached_by == REACHED_BY_INTERRUPT)
        cfa += cfa_outside_frame(host_code(stepper));
    if (!get_register(stepper, REGISTER_BP, &frame))
        return stop_walk(stepper, STACK_NO_UNWIND_INFO);
    if (cfa == sp) {
        if (!frame && (is_certain || walk->reached_by == REACHED_BY_FRAME_POINTER))
            return stop_walk(stepper, STACK_COMPLETE);
        if (frame % WORD_SIZE || (frame < sp && !is_certain))
            return stop_walk(stepper, STACK_NO_UNWIND_INFO);
        cfa = frame + 2 * WORD_SIZE;
        if (!host_read(stepper, frame, false, &frame))
            return stop_walk(stepper, is_certain ? STACK_UNREADABLE : STACK_NO_UNWIND_INFO);
    }
    if (!host_read(stepper, cfa - WORD_SIZE, false, &pc) || !pc)
        return stop_walk(stepper, STACK_NO_UNWIND_INFO);
    if (!enter_caller(stepper, host_true_return(stepper, cfa - WORD_SIZE, pc), cfa))
        return false;
    /* Nothing says where this frame kept the other registers. */
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        walk->saved_at[callee_saved_register(i)] = 0;
    walk->registers[REGISTER_BP] = frame;
    walk->known = 1U << REGISTER_BP | 1U << REGISTER_SP;
    walk->reached_by = REACHED_BY_FRAME_POINTER;
    return true;
}

/*
 * Emits the current frame and moves to its caller; false once walk.status says how the walk ended.
 * A word from the stack is emitted only if it points into code, so no data can pass for a frame.
 */
STEPPER_INLINE bool step(struct stepper *stepper)
{
    struct walk *walk = &stepper->walk;
    bool is_return = walk->reached_by != REACHED_BY_INTERRUPT;
    const struct rule *rule = host_rule(stepper, walk->pc - is_return);
    uint32_t kind = rule->kind;
    if (__builtin_expect(kind >= RULE_UNMAPPED, 0)) {
        walk->is_waiting = kind == RULE_WAIT;
        if (walk->reached_by == REACHED_BY_FRAME_POINTER)
            return stop_walk(stepper, STACK_NO_UNWIND_INFO);
        return stop_walk(stepper, walk->depth ? STACK_BAD_RETURN_ADDRESS : STACK_UNKNOWN_MAPPINGS);
    }
    if (walk->depth >= walk->max_depth)
        return stop_walk(stepper, STACK_MAX_DEPTH);
    host_emit(stepper, is_return && kind != RULE_SIGNAL && kind != RULE_FIBER_ENTRY);
    walk->depth++;
    if (__builtin_expect(kind == RULE_SIMPLE, 1) ||
        (kind == RULE_AFTER_CLONE && walk->registers[REGISTER_AX]))
        return step_simply(stepper, rule);
    if (kind == RULE_GENERAL || kind == RULE_SIGNAL) {
        if (!step_generally(stepper, rule->operand))
            return false;
        if (kind == RULE_SIGNAL)
            walk->reached_by = REACHED_BY_INTERRUPT;
        return true;
    }
    if (kind == RULE_NONE || kind == RULE_FRAME_POINTER)
        return step_by_frame_pointer(stepper, kind == RULE_FRAME_POINTER);
    return stop_walk(stepper, kind == RULE_STOP ? rule->operand : STACK_COMPLETE);
}
