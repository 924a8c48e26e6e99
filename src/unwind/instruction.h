/* Decodes an x86-64 instruction as far as it bears on control flow and the stack frame. */
#pragma once

#include "base/macros.h"
#include "unwind/rule.h"

#define NO_REGISTER REGISTER_COUNT

enum operation {
    OPERATION_OTHER,
    OPERATION_NOP,
    OPERATION_SET,   /* destination = amount */
    OPERATION_ADD,   /* destination = source + amount; also a move */
    OPERATION_LOAD,  /* destination = the word at source + amount */
    OPERATION_STORE, /* the word at destination + amount = source */
    OPERATION_PUSH,  /* source, which may be NO_REGISTER */
    OPERATION_POP,   /* into destination, likewise */
    OPERATION_LEAVE,
    OPERATION_SYSTEM_CALL,
    OPERATION_BRANCH, /* conditional */
    OPERATION_CALL,
    /* Control never passes from these to the next instruction. */
    OPERATION_JUMP,
    OPERATION_RETURN,
    OPERATION_TRAP,
};

struct instruction {
    enum operation operation;
    uint8_t length;
    uint8_t destination, source;
    bool is_indirect; /* of a call or jump */
    uint32_t written; /* registers; complete only for rsp and the callee-saved ones */
    int64_t amount;
    uint64_t target; /* of a direct transfer, or the address of a rip-relative operand; else 0 */
};

/* False if `code`, which lies at `address`, does not start with an instruction of user code. */
bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction);
