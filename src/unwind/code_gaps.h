/* The machine code of a file that no rule describes yet, with what is known about each byte. */
#pragma once

#include "binary/elf_file.h"
#include "unwind/instruction.h"
#include "unwind/rows.h"

#define NOT_IN_GAP UINT32_MAX

enum code_mark {
    MARK_INSTRUCTION = 1, /* one starts here, if the gap is decoded from its start */
    MARK_BLOCK = 2,       /* and the one before it, padding aside, may not lead here */
    MARK_FUNCTION = 4,    /* by a symbol, a call or a prologue */
    MARK_CALLED = 8,
    MARK_REFERRED_TO = 16, /* by a label, or by an instruction that takes its address */
    MARK_NO_RETURN = 32,   /* a call that was found not to return */
};

struct code_gap {
    uint64_t address, offset;
    uint32_t first, size; /* its part of `code` and `marks` */
};

/* A position is an index into `code` and `marks`. */
struct code_gaps {
    VECTOR(struct code_gap) list; /* by address */
    struct buffer code;
    uint8_t *marks;
};

/* Gaps that have the size and place of padding are read only if `is_thorough`. */
MUST_USE struct usp_error *code_gaps_read(const struct elf_file *file, const row_list *rows,
                                          bool is_thorough, struct code_gaps *gaps);
void code_gaps_free(struct code_gaps *gaps);

/* NULL if the address lies in none. */
const struct code_gap *code_gap_at(const struct code_gaps *gaps, uint64_t address);
/* From `address` to the end of its gap. */
struct bytes code_gap_rest(const struct code_gaps *gaps, const struct code_gap *gap,
                           uint64_t address);
/* How many of the first bytes only fill space. */
size_t padding_length(struct bytes code);
