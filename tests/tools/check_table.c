/* Compares the table of a file with what libdw makes of every row of its .eh_frame. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>

#include "unwind/table.h"

/* Both sides' rules are evaluated on the same made-up registers and memory. */
static uint64_t register_value(unsigned number, uint64_t pc)
{
    return number == REGISTER_IP ? pc : (number + 1ULL) << 36;
}

static uint64_t memory_value(uint64_t address)
{
    return (address * 0x9e3779b97f4a7c15ULL) >> 8;
}

/* Gives the location's value; 0 for an operation that is not known here. */
static uint64_t evaluate(const Dwarf_Op *ops, size_t count, uint64_t cfa, uint64_t pc,
                         bool is_value)
{
    uint64_t stack[16] = {0}, *top = stack + 1;
    for (const Dwarf_Op *op = ops; op < ops + count && top < stack + 15 && top > stack; op++) {
        if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
            *++top = op->atom - DW_OP_lit0;
        else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            *++top = register_value(op->atom - DW_OP_breg0, pc) + op->number;
        else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
            *++top = op->number;
        else if (op->atom == DW_OP_bregx)
            *++top = register_value(op->number, pc) + op->number2;
        else if (op->atom == DW_OP_regx)
            return register_value(op->number, pc);
        else if (op->atom == DW_OP_call_frame_cfa)
            *++top = cfa;
        else if (op->atom == DW_OP_plus_uconst)
            *top += op->number;
        else if (op->atom == DW_OP_deref)
            *top = memory_value(*top);
        else if (op->atom == DW_OP_stack_value)
            is_value = true;
        else if (--top, op->atom == DW_OP_plus)
            *top += top[1];
        else if (op->atom == DW_OP_mul)
            *top *= top[1];
        else if (op->atom == DW_OP_and)
            *top &= top[1];
        else if (op->atom == DW_OP_ge)
            *top = *top >= top[1];
        else if (op->atom == DW_OP_shl)
            *top <<= top[1];
        else if (op->atom != DW_OP_drop)
            return 0;
    }
    return is_value ? *top : memory_value(*top);
}

static struct general_rule expand(const struct unwind_table *table, struct rule rule)
{
    struct general_rule general = {{.base = rule.cfa_register, .offset = rule.operand}};
    if (rule.kind == RULE_GENERAL || rule.kind == RULE_SIGNAL) {
        memcpy(&general, (const uint32_t *)table + rule.operand, sizeof(general));
        return general;
    }
    general.registers[REGISTER_IP] = (struct register_rule){RECOVER_AT_CFA, 0, -WORD_SIZE};
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (rule.saved[i])
            general.registers[callee_saved_register(i)] =
                (struct register_rule){RECOVER_AT_CFA, 0, -WORD_SIZE * rule.saved[i]};
    return general;
}

static uint64_t our_value(struct register_rule rule, uint64_t cfa, uint64_t pc)
{
    uint64_t base = rule.recovery >= RECOVER_AT_REGISTER ? register_value(rule.base, pc) : cfa;
    bool is_stored = rule.recovery == RECOVER_AT_CFA || rule.recovery == RECOVER_AT_REGISTER;
    if (rule.recovery <= RECOVER_NEVER)
        return 0;
    return is_stored ? memory_value(base + rule.offset) : base + rule.offset;
}

/* A slot just below the stack pointer, which the table rightly treats as restored. */
static bool was_popped(const Dwarf_Op *ops, size_t count, uint64_t cfa)
{
    return count == 2 && ops[1].atom == DW_OP_plus_uconst &&
           register_value(REGISTER_SP, 0) - (cfa + ops[1].number) - 1 < 4096;
}

static bool agrees(Dwarf_Frame *frame, uint64_t pc, const struct unwind_table *table,
                   struct rule rule)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    bool is_signal;
    int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (dwarf_frame_register(frame, return_column, room, &ops, &count))
        return false;
    if (!count && ops)
        return rule.kind == RULE_OUTERMOST;
    if ((rule.kind != RULE_SIMPLE && rule.kind != RULE_GENERAL && rule.kind != RULE_SIGNAL) ||
        is_signal != (rule.kind == RULE_SIGNAL) || dwarf_frame_cfa(frame, &ops, &count))
        return false;
    struct general_rule ours = expand(table, rule);
    uint64_t cfa = register_value(ours.cfa.base, pc) + ours.cfa.offset +
                   register_value(ours.cfa.index, pc) * ours.cfa.scale;
    cfa = (ours.cfa.is_indirect ? memory_value(cfa) : cfa) + ours.cfa.addend;
    if (cfa != evaluate(ops, count, 0, pc, true))
        return false;
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (!is_signal && number != REGISTER_IP && !(CALLEE_SAVED_REGISTERS >> number & 1))
            continue;
        if (dwarf_frame_register(frame, (int)number, room, &ops, &count))
            return false;
        uint64_t value = our_value(ours.registers[number], cfa, pc);
        if (value != (count ? evaluate(ops, count, cfa, pc, false) : 0) &&
            (value || !was_popped(ops, count, cfa)))
            return false;
    }
    return true;
}

/* glibc's CFI gives the function at the bottom of a fiber a caller, which it does not have. */
static bool is_fiber_entry(const struct unwind_table *table, uint64_t offset)
{
    while (unwind_table_find(table, offset).kind == RULE_OUTERMOST)
        offset--;
    return unwind_table_find(table, offset).kind == RULE_FIBER_ENTRY;
}

struct tally {
    uint64_t rows, bytes, different;
};

static void check_code(Dwarf_CFI *cfi, const struct unwind_table *table, const Elf64_Phdr *segment,
                       struct tally *tally)
{
    for (uint64_t pc = segment->p_vaddr, end; pc < segment->p_vaddr + segment->p_filesz; pc = end) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        end = pc + 1;
        if (dwarf_cfi_addrframe(cfi, pc, &frame))
            continue;
        dwarf_frame_info(frame, NULL, &end, NULL);
        tally->rows++;
        struct rule checked = {.kind = RULE_UNMAPPED};
        Dwarf_Op *ops;
        size_t count = 0;
        dwarf_frame_cfa(frame, &ops, &count);
        for (; pc < end; pc++, tally->bytes++) {
            uint64_t offset = pc - segment->p_vaddr + segment->p_offset;
            struct rule rule = unwind_table_find(table, offset);
            if (count == 1 && !memcmp(&rule, &checked, sizeof(rule)))
                continue;
            checked = rule;
            if (!agrees(frame, pc, table, rule) && !is_fiber_entry(table, offset) &&
                tally->different++ < 10)
                fprintf(stderr, "%#" PRIx64 ": kind %d differs\n", pc, rule.kind);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    AUTO(elf_file) *file = NULL;
    AUTO_FREE struct unwind_table *table = NULL;
    AUTO(usp_error) *error = elf_file_open(argv[1], &file);
    if (error || (error = unwind_table_build(file, (struct debug_file_source){0}, &table))) {
        fprintf(stderr, "%s\n", usp_error_message(error));
        return 1;
    }
    elf_version(EV_CURRENT);
    AUTO_CLOSE int fd = open(argv[1], O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    struct tally tally = {0};
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X))
            check_code(cfi, table, &segments[i], &tally);
    printf("%" PRIu64 " rows %" PRIu64 " bytes %" PRIu64 " different\n", tally.rows, tally.bytes,
           tally.different);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    return 0;
}
