#include "unwind/cfi_program.h"

#include <dwarf.h>

#include "unwind/cfi_expression.h"

#define MAX_REMEMBERED 16
/* Bytes of a section for which an expression is evaluated one by one: ample for any PLT. */
#define ADDRESS_BUDGET (4 << 20)
/* A CIE's instructions run again for each of its FDEs, so they must be short. */
#define MAX_COMMON_INSTRUCTIONS 1024

struct state {
    struct general_rule rule;
    struct bytes cfa_expression; /* if it depends on the address */
    /* Hand-written code returns from an expression to these by naming only one of them. */
    uint64_t plain_base;
    int64_t plain_offset;
    bool has_cfa;
    bool is_outermost;
    uint32_t just_saved;  /* registers whose rule has changed since the last row */
    uint32_t in_red_zone; /* registers that were saved below the stack pointer */
};

struct program {
    const struct cfi_section *section;
    const struct cfi_common *common;
    const struct cfi_entry *entry;
    struct table_builder *builder;
    row_list *rows;
    uint64_t position; /* within the entry's code */
    uint64_t address_budget;
    /* advance_to makes rows; skip_to only runs until the state holds for `wanted`. */
    void (*advance)(struct program *program, uint64_t position);
    uint64_t wanted;
    bool is_found;
    struct state state, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
};

static uint32_t stop_rule(struct program *program, enum stack_status status)
{
    return number_rule(program->builder, (struct rule){status, RULE_STOP});
}

/*
 * GCC does not say when an epilogue has popped a register. Its slot is then below the stack
 * pointer, where no copy of the stack reaches, and the register holds the caller's value again.
 */
static void forget_popped(struct state *state, struct general_rule *rule)
{
    bool follows_sp = rule->cfa.base == REGISTER_SP && !rule->cfa.is_indirect && !rule->cfa.scale;
    state->in_red_zone &= ~state->just_saved;
    for (unsigned i = 0; follows_sp && i < CALLEE_SAVED_COUNT; i++) {
        unsigned number = callee_saved_register(i);
        struct register_rule *saved = &rule->registers[number];
        if (saved->recovery != RECOVER_AT_CFA || (int64_t)saved->offset + rule->cfa.offset >= 0) {
            state->in_red_zone &= ~(1U << number);
            continue;
        }
        state->in_red_zone |= state->just_saved & 1U << number;
        if (!(state->in_red_zone >> number & 1))
            *saved = (struct register_rule){RECOVER_SAME};
    }
    state->just_saved = 0;
}

static uint32_t number_state(struct program *program)
{
    struct state *state = &program->state;
    if (state->is_outermost)
        return number_rule(program->builder, (struct rule){.kind = RULE_OUTERMOST});
    if (!state->has_cfa)
        return stop_rule(program, STACK_UNSUPPORTED_RULE);
    struct general_rule rule = state->rule;
    forget_popped(state, &rule);
    return number_general_rule(program->builder, &rule, program->common->is_signal);
}

static void set_cfa_expression(struct program *program, struct bytes expression)
{
    struct state *state = &program->state;
    bool uses_address = false;
    state->has_cfa =
        cfi_reduce_expression(expression, false, program->entry->address + program->position,
                              &state->rule.cfa, &uses_address);
    state->cfa_expression = uses_address ? expression : (struct bytes){0};
}

static void skip_to(struct program *program, uint64_t position)
{
    position = MIN(position, program->entry->size);
    if (position <= program->position)
        return;
    program->is_found = position > program->wanted;
    program->position = MIN(position, program->wanted);
    struct general_rule rule = program->state.rule;
    if (!program->is_found)
        forget_popped(&program->state, &rule);
}

/* Gives the current state to the code up to `position`. */
static void advance_to(struct program *program, uint64_t position)
{
    const struct cfi_entry *entry = program->entry;
    struct state *state = &program->state;
    position = MIN(position, entry->size);
    while (program->position < position) {
        if (state->cfa_expression.size) {
            set_cfa_expression(program, state->cfa_expression);
            uint64_t cost = state->cfa_expression.size / 16 + 1;
            state->has_cfa &= program->address_budget >= cost;
            program->address_budget -= MIN(cost, program->address_budget);
        }
        rows_set(program->builder, program->rows, entry->offset + program->position,
                 number_state(program));
        bool varies = state->cfa_expression.size && state->has_cfa;
        program->position = varies ? program->position + 1 : position;
    }
}

/* The column of a register that the stepper follows, or REGISTER_COUNT. */
static unsigned column_of(const struct program *program, uint64_t number)
{
    if (number == program->common->return_column)
        return REGISTER_IP;
    return number < REGISTER_IP ? number : REGISTER_COUNT;
}

static void set_register(struct program *program, uint64_t number, enum recovery recovery,
                         uint64_t base, int64_t offset)
{
    unsigned column = column_of(program, number);
    if (column == REGISTER_COUNT)
        return;
    struct register_rule rule = {recovery, base & 31, offset};
    if (rule.offset != offset || base >= REGISTER_IP)
        rule = (struct register_rule){RECOVER_NEVER};
    program->state.rule.registers[column] = rule;
    program->state.just_saved |= 1U << column;
    if (column == REGISTER_IP)
        program->state.is_outermost = false;
}

static void restore_register(struct program *program, uint64_t number)
{
    unsigned column = column_of(program, number);
    if (column < REGISTER_COUNT)
        program->state.rule.registers[column] = program->initial.rule.registers[column];
    if (column == REGISTER_IP)
        program->state.is_outermost = program->initial.is_outermost;
}

static struct bytes read_block(struct cursor *code)
{
    struct cursor block = cursor_slice(code, cursor_varint(code));
    return (struct bytes){block.data, block.size};
}

static void set_register_expression(struct program *program, struct cursor *code, bool is_value)
{
    uint64_t number = cursor_varint(code);
    struct cfa_rule place;
    bool uses_address = false;
    if (!cfi_reduce_expression(read_block(code), true, 0, &place, &uses_address) || uses_address ||
        place.scale || place.addend || (place.is_indirect && !is_value)) {
        set_register(program, number, RECOVER_NEVER, 0, 0);
        return;
    }
    is_value &= !place.is_indirect;
    if (place.base == REGISTER_CFA)
        set_register(program, number, is_value ? RECOVER_AS_CFA : RECOVER_AT_CFA, 0, place.offset);
    else
        set_register(program, number, is_value ? RECOVER_AS_REGISTER : RECOVER_AT_REGISTER,
                     place.base, place.offset);
}

static void set_cfa(struct program *program, uint64_t base, int64_t offset)
{
    struct state *state = &program->state;
    state->plain_base = base;
    state->plain_offset = offset;
    state->rule.cfa = (struct cfa_rule){.base = base, .offset = (int32_t)offset};
    state->cfa_expression = (struct bytes){0};
    state->has_cfa = base < REGISTER_IP && state->rule.cfa.offset == offset;
}

static int64_t scaled(const struct program *program, uint64_t count)
{
    return (int64_t)(count * (uint64_t)program->common->data_factor);
}

static void advance_by(struct program *program, uint64_t count)
{
    program->advance(program, program->position + count * program->common->code_factor);
}

/* The instructions whose first operand is a register. */
static bool execute_on_register(struct program *program, struct cursor *code, uint8_t operation)
{
    uint64_t number = cursor_varint(code);
    switch (operation) {
    case DW_CFA_offset_extended:
        set_register(program, number, RECOVER_AT_CFA, 0, scaled(program, cursor_varint(code)));
        return true;
    case DW_CFA_offset_extended_sf:
        set_register(program, number, RECOVER_AT_CFA, 0, scaled(program, cursor_sleb128(code)));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_register(program, number, RECOVER_AT_CFA, 0, scaled(program, -cursor_varint(code)));
        return true;
    case DW_CFA_val_offset:
        set_register(program, number, RECOVER_AS_CFA, 0, scaled(program, cursor_varint(code)));
        return true;
    case DW_CFA_val_offset_sf:
        set_register(program, number, RECOVER_AS_CFA, 0, scaled(program, cursor_sleb128(code)));
        return true;
    case DW_CFA_register:
        set_register(program, number, RECOVER_AS_REGISTER, cursor_varint(code), 0);
        return true;
    case DW_CFA_same_value:
        set_register(program, number, RECOVER_SAME, 0, 0);
        return true;
    case DW_CFA_undefined:
        set_register(program, number, RECOVER_NEVER, 0, 0);
        program->state.is_outermost |= number == program->common->return_column;
        return true;
    case DW_CFA_restore_extended:
        restore_register(program, number);
        return true;
    case DW_CFA_def_cfa:
        set_cfa(program, number, (int64_t)cursor_varint(code));
        return true;
    case DW_CFA_def_cfa_sf:
        set_cfa(program, number, scaled(program, cursor_sleb128(code)));
        return true;
    case DW_CFA_def_cfa_register:
        set_cfa(program, number, program->state.plain_offset);
        return true;
    default:
        return false;
    }
}

/* False for an instruction that makes no sense. */
static bool execute(struct program *program, struct cursor *code)
{
    struct state *state = &program->state;
    uint8_t operation = cursor_u8(code), low_bits = operation & 0x3f;
    switch (operation & 0xc0 ? operation & 0xc0 : operation) {
    case DW_CFA_advance_loc:
        advance_by(program, low_bits);
        return true;
    case DW_CFA_advance_loc1:
        advance_by(program, cursor_u8(code));
        return true;
    case DW_CFA_advance_loc2:
        advance_by(program, cursor_u16(code));
        return true;
    case DW_CFA_advance_loc4:
        advance_by(program, cursor_u32(code));
        return true;
    case DW_CFA_set_loc: {
        uint64_t address =
            program->section->address + (code->data - program->section->contents.data);
        program->advance(program,
                         cfi_read_pointer(code, program->common->address_encoding, address) -
                             program->entry->address);
        return true;
    }
    case DW_CFA_offset:
        set_register(program, low_bits, RECOVER_AT_CFA, 0, scaled(program, cursor_varint(code)));
        return true;
    case DW_CFA_restore:
        restore_register(program, low_bits);
        return true;
    case DW_CFA_def_cfa_offset:
        set_cfa(program, state->plain_base, (int64_t)cursor_varint(code));
        return true;
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(program, state->plain_base, scaled(program, cursor_sleb128(code)));
        return true;
    case DW_CFA_def_cfa_expression:
        set_cfa_expression(program, read_block(code));
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        set_register_expression(program, code, operation == DW_CFA_val_expression);
        return true;
    case DW_CFA_remember_state:
        if (program->remembered_count == MAX_REMEMBERED)
            return false;
        program->remembered[program->remembered_count++] = *state;
        return true;
    case DW_CFA_restore_state:
        if (!program->remembered_count)
            return false;
        *state = program->remembered[--program->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        cursor_varint(code);
        return true;
    case DW_CFA_nop:
        return true;
    default:
        return execute_on_register(program, code, operation);
    }
}

static bool run(struct program *program, struct bytes instructions)
{
    struct cursor code = cursor_over(instructions.data, instructions.size);
    while (cursor_left(&code) && !program->is_found)
        if (!execute(program, &code))
            return false;
    return !code.failed;
}

static bool run_entry(struct program *program)
{
    program->position = program->remembered_count = 0;
    program->state = program->initial = (struct state){.plain_base = REGISTER_COUNT};
    bool is_sound = program->common->instructions.size <= MAX_COMMON_INSTRUCTIONS &&
                    run(program, program->common->instructions);
    program->initial = program->state;
    return is_sound && run(program, program->entry->instructions);
}

static void compile_entry(struct program *program, const struct cfi_entry *entry)
{
    program->entry = entry;
    program->common = &program->section->commons.items[entry->common];
    if (run_entry(program))
        advance_to(program, entry->size);
    else
        rows_set(program->builder, program->rows, entry->offset,
                 stop_rule(program, STACK_MALFORMED_BINARY));
    /* A thread inside sigreturn stands just past the trampoline's last instruction. */
    rows_set(program->builder, program->rows,
             entry->offset + entry->size + program->common->is_signal, NO_RULE);
}

void cfi_compile(const struct cfi_section *section, struct table_builder *builder, row_list *rows)
{
    struct program program = {section, .builder = builder, .rows = rows,
                              .address_budget = ADDRESS_BUDGET, .advance = advance_to};
    vector_each(entry, &section->entries)
        compile_entry(&program, entry);
}

struct rule cfi_rule_at(const struct cfi_section *section, const struct cfi_common *common,
                        const struct cfi_entry *entry, uint64_t address,
                        struct general_rule *general)
{
    uint64_t into = address - entry->address;
    if (!entry->size || (into >= entry->size && (into > entry->size || !common->is_signal)))
        return (struct rule){.kind = RULE_NONE};
    struct program program = {section, common, entry, .advance = skip_to,
                              .wanted = MIN(into, entry->size - 1)};
    struct state *state = &program.state;
    if (!run_entry(&program))
        return (struct rule){STACK_MALFORMED_BINARY, RULE_STOP};
    program.position = program.wanted;
    if (state->cfa_expression.size)
        set_cfa_expression(&program, state->cfa_expression);
    if (state->is_outermost)
        return (struct rule){.kind = RULE_OUTERMOST};
    if (!state->has_cfa)
        return (struct rule){STACK_UNSUPPORTED_RULE, RULE_STOP};
    *general = state->rule;
    forget_popped(state, general);
    struct rule rule;
    if (!common->is_signal && rule_shorten(general, &rule))
        return rule;
    return (struct rule){.kind = common->is_signal ? RULE_SIGNAL : RULE_GENERAL};
}
