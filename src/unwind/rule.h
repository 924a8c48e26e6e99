/*
 * How to get from a frame to its caller on x86-64, and how rules are laid out in a table. This
 * header is also compiled for BPF.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/stack_status.h"

/* DWARF's numbering. */
enum unwind_register {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_BP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_IP,
    REGISTER_COUNT
};

#define ALL_REGISTERS ((1U << REGISTER_COUNT) - 1)
#define CALLEE_SAVED_COUNT 6
#define CALLEE_SAVED_REGISTERS (1U << REGISTER_BX | 1U << REGISTER_BP | 0xfU << REGISTER_R12)
#define WORD_SIZE 8
#define CALL_ALIGNMENT 16

#define SAVED_BP 1

/* The register that rule.saved[index] describes. */
static inline unsigned callee_saved_register(unsigned index)
{
    return index == 0 ? REGISTER_BX : index == SAVED_BP ? REGISTER_BP : REGISTER_R12 + index - 2;
}

enum rule_kind {
    RULE_NONE,   /* nothing is known: try the frame pointer */
    RULE_SIMPLE, /* CFA = register + operand; the return address lies just below it */
    RULE_GENERAL,
    RULE_SIGNAL,        /* as RULE_GENERAL, but the caller was interrupted */
    RULE_FRAME_POINTER, /* known to keep one, possibly into another stack */
    RULE_AFTER_CLONE,   /* RULE_SIMPLE in the parent; outermost in the child, where rax is 0 */
    RULE_OUTERMOST,
    RULE_FIBER_ENTRY, /* outermost, and returned to without having made a call */
    RULE_STOP,        /* the walk ends here with the stack_status in `operand` */
    /* Never in a table: these answer a look-up. */
    RULE_UNMAPPED,
    RULE_WAIT, /* the table is not loaded yet */
};

/* Nearly every row needs no more than this. */
struct rule {
    int32_t operand; /* for RULE_GENERAL and RULE_SIGNAL, the word at which a general_rule starts */
    uint8_t kind;
    uint8_t cfa_register;
    uint8_t saved[CALLEE_SAVED_COUNT]; /* so many words below the CFA; 0 if left as it was */
};

enum recovery {
    RECOVER_SAME,
    RECOVER_NEVER,
    RECOVER_AT_CFA,      /* stored at CFA + offset */
    RECOVER_AS_CFA,      /* equal to CFA + offset */
    RECOVER_AT_REGISTER, /* stored at base + offset */
    RECOVER_AS_REGISTER,
};

struct register_rule {
    uint32_t recovery : 3;
    uint32_t base : 5;
    int32_t offset : 24;
};

/* base + index * scale + offset; or, if `is_indirect`, the word stored there plus `addend`. */
struct cfa_rule {
    uint8_t base, index, scale, is_indirect;
    int32_t offset, addend;
};

struct general_rule {
    struct cfa_rule cfa;
    struct register_rule registers[REGISTER_COUNT];
};

/*
 * A table is an array of 32-bit words, and refers to its parts by their index:
 *
 *   the table_header
 *   for each page of the file from `first_page`, and one beyond: its first row
 *   rows, by file offset: the offset within the page << ROW_RULE_BITS | the rule's number
 *   rules, from `first_rule`
 *   general rules
 *
 * A row holds until the next. The first row belongs to no page, so every page has a row before it.
 */
struct table_header {
    uint32_t first_page, page_count, first_rule, word_count;
};

#define TABLE_PAGE_BITS 12
#define ROW_RULE_BITS 20
#define WORDS_IN(type) ((uint32_t)(sizeof(type) / sizeof(uint32_t)))

_Static_assert(sizeof(struct rule) == 12, "rules are copied and cached on the hot path");
