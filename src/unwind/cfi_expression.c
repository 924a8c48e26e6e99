#include "unwind/cfi_expression.h"

#include <dwarf.h>

#include "base/cursor.h"

#define MAX_OPERANDS 8

/* constant + the sum of its terms; or, if `is_loaded`, the word at that address plus `addend`. */
struct operand {
    uint64_t constant, addend;
    unsigned term_count;
    struct {
        uint8_t number;
        uint64_t scale;
    } terms[2];
    bool is_loaded;
};

struct machine {
    struct operand stack[MAX_OPERANDS];
    unsigned depth;
};

static bool is_constant(const struct operand *operand)
{
    return !operand->term_count && !operand->is_loaded;
}

static bool push(struct machine *machine, struct operand operand)
{
    if (machine->depth == MAX_OPERANDS)
        return false;
    machine->stack[machine->depth++] = operand;
    return true;
}

static bool push_constant(struct machine *machine, uint64_t value)
{
    return push(machine, (struct operand){.constant = value});
}

static bool push_register(struct machine *machine, uint8_t number, int64_t offset)
{
    return push(machine, (struct operand){offset, 0, 1, {{number, 1}}});
}

static bool add(struct operand *sum, struct operand other)
{
    if (is_constant(sum)) {
        struct operand constant = *sum;
        *sum = other;
        other = constant;
    }
    if (other.is_loaded || (sum->is_loaded && other.term_count) ||
        sum->term_count + other.term_count > ARRAY_SIZE(sum->terms))
        return false;
    *(sum->is_loaded ? &sum->addend : &sum->constant) += other.constant;
    for (unsigned i = 0; i < other.term_count; i++)
        sum->terms[sum->term_count++] = other.terms[i];
    return true;
}

static bool multiply(struct operand *product, uint64_t factor)
{
    product->constant *= factor;
    for (unsigned i = 0; i < product->term_count; i++)
        product->terms[i].scale *= factor;
    return !product->is_loaded;
}

static bool combine(struct machine *machine, uint8_t operation)
{
    if (machine->depth < 2)
        return false;
    struct operand right = machine->stack[--machine->depth];
    struct operand *left = &machine->stack[machine->depth - 1];
    if (operation == DW_OP_plus)
        return add(left, right);
    if (!is_constant(&right))
        return false;
    if (operation == DW_OP_minus)
        return add(left, (struct operand){.constant = -right.constant});
    if (operation == DW_OP_mul)
        return multiply(left, right.constant);
    if (operation == DW_OP_shl)
        return right.constant < 64 && multiply(left, 1ULL << right.constant);
    if (operation == DW_OP_and)
        left->constant &= right.constant;
    else if (operation == DW_OP_ge)
        left->constant = (int64_t)left->constant >= (int64_t)right.constant;
    else
        return false;
    return is_constant(left);
}

static bool execute(struct machine *machine, struct cursor *code, uint64_t address,
                    bool *uses_address)
{
    uint8_t operation = cursor_u8(code);
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
        return push_constant(machine, operation - DW_OP_lit0);
    if (operation == DW_OP_breg0 + REGISTER_IP) {
        *uses_address = true;
        return push_constant(machine, address + cursor_sleb128(code));
    }
    if (operation >= DW_OP_breg0 && operation < DW_OP_breg0 + REGISTER_IP)
        return push_register(machine, operation - DW_OP_breg0, cursor_sleb128(code));
    switch (operation) {
    case DW_OP_nop:
        return true;
    case DW_OP_const1u:
        return push_constant(machine, cursor_u8(code));
    case DW_OP_const1s:
        return push_constant(machine, (int8_t)cursor_u8(code));
    case DW_OP_const2u:
        return push_constant(machine, cursor_u16(code));
    case DW_OP_const2s:
        return push_constant(machine, (int16_t)cursor_u16(code));
    case DW_OP_const4u:
        return push_constant(machine, cursor_u32(code));
    case DW_OP_const4s:
        return push_constant(machine, (int32_t)cursor_u32(code));
    case DW_OP_constu:
        return push_constant(machine, cursor_varint(code));
    case DW_OP_consts:
        return push_constant(machine, cursor_sleb128(code));
    case DW_OP_plus_uconst:
        return push_constant(machine, cursor_varint(code)) && combine(machine, DW_OP_plus);
    case DW_OP_drop:
        return machine->depth && machine->depth--;
    case DW_OP_deref:
        if (!machine->depth || machine->stack[machine->depth - 1].is_loaded)
            return false;
        return machine->stack[machine->depth - 1].is_loaded = true;
    default:
        return combine(machine, operation);
    }
}

bool cfi_reduce_expression(struct bytes expression, bool starts_with_cfa, uint64_t address,
                           struct cfa_rule *result, bool *uses_address)
{
    struct machine machine = {0};
    struct cursor code = cursor_over(expression.data, expression.size);
    if (starts_with_cfa)
        push_register(&machine, REGISTER_CFA, 0);
    while (cursor_left(&code))
        if (!execute(&machine, &code, address, uses_address))
            return false;
    if (code.failed || !machine.depth)
        return false;
    const struct operand *top = &machine.stack[machine.depth - 1];
    unsigned base = top->term_count == 2 && top->terms[0].scale != 1;
    *result = (struct cfa_rule){top->terms[base].number, .is_indirect = top->is_loaded,
                                .offset = (int32_t)top->constant, .addend = (int32_t)top->addend};
    uint64_t scale = top->term_count == 2 ? top->terms[!base].scale : 0;
    result->index = scale ? top->terms[!base].number : 0;
    result->scale = scale;
    return top->term_count && top->terms[base].scale == 1 && result->scale == scale &&
           (uint64_t)result->offset == top->constant && (uint64_t)result->addend == top->addend;
}
