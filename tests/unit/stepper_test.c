/* The stepper on made-up stacks. Function number n lies at CODE + n * FUNCTION_SIZE. */
#include "support/unit.h"
#include "unwind/rows.h"
#include "unwind/trampolines.h"
#include "unwind/walk.h"

#define CODE 0x400000
#define FUNCTION_SIZE 0x100
#define FUNCTION_COUNT 64
#define STACK 0x7f0000000000
#define STACK_WORDS 2048
#define TRAMPOLINE 0x7fffffffe000

struct stepper {
    struct walk walk;
    struct table_builder builder;
    uint32_t rules[FUNCTION_COUNT];
    struct unwind_table *table;
    uint64_t stack[STACK_WORDS];
    uint64_t code, hijacked_slot, hijacked_address;
    uint64_t frames[FUNCTION_COUNT];
    bool is_return[FUNCTION_COUNT];
};

#include "unwind/stepper.h"

STEPPER_INLINE bool host_read(struct stepper *stepper, uint64_t address, bool is_stray,
                              uint64_t *word)
{
    (void)is_stray;
    if (address - STACK > sizeof(stepper->stack) - WORD_SIZE)
        return false;
    memcpy(word, (const char *)stepper->stack + (address - STACK), WORD_SIZE);
    return true;
}

STEPPER_INLINE uint64_t host_code(struct stepper *stepper)
{
    return stepper->code;
}

STEPPER_INLINE const struct rule *host_rule(struct stepper *stepper, uint64_t address)
{
    static const struct rule unmapped = {.kind = RULE_UNMAPPED};
    if (address - CODE >= FUNCTION_COUNT * FUNCTION_SIZE)
        return &unmapped;
    search_table(stepper, address - CODE);
    return &stepper->walk.found.rule;
}

STEPPER_INLINE uint32_t host_table_word(struct stepper *stepper, uint32_t index)
{
    return unwind_table_word(stepper->table, index);
}

STEPPER_INLINE void host_emit(struct stepper *stepper, bool is_return)
{
    stepper->frames[stepper->walk.depth] = stepper->walk.pc;
    stepper->is_return[stepper->walk.depth] = is_return;
}

STEPPER_INLINE uint64_t host_true_return(struct stepper *stepper, uint64_t slot, uint64_t address)
{
    return address == TRAMPOLINE && slot == stepper->hijacked_slot ? stepper->hijacked_address
                                                                   : address;
}

static struct stepper machine;

static uint64_t start_of(unsigned function)
{
    return CODE + function * FUNCTION_SIZE;
}

static uint64_t inside(unsigned function)
{
    return start_of(function) + 0x10;
}

static uint64_t slot(unsigned word)
{
    return STACK + word * WORD_SIZE;
}

/* In function 0, with rsp at the stack's first word and no rules. */
static void reset(void)
{
    machine = (struct stepper){0};
    machine.walk.registers[REGISTER_IP] = inside(0);
    machine.walk.registers[REGISTER_SP] = STACK;
}

static void describe(unsigned function, struct rule rule)
{
    machine.rules[function] = number_rule(&machine.builder, rule);
}

static void describe_frame(unsigned function, unsigned base, int32_t words)
{
    describe(function, (struct rule){words * WORD_SIZE, RULE_SIMPLE, base});
}

static void describe_outermost(unsigned function)
{
    describe(function, (struct rule){.kind = RULE_OUTERMOST});
}

static void finish_table(void)
{
    CLEANUP(vector_free) row_list rows = {0};
    for (unsigned function = 0; function <= FUNCTION_COUNT; function++)
        rows_set(&machine.builder, &rows, (uint64_t)function * FUNCTION_SIZE,
                 function < FUNCTION_COUNT ? machine.rules[function] : NO_RULE);
    assert_ok(table_finish(&machine.builder, &rows, &machine.table));
    table_builder_free(&machine.builder);
    require(machine.table);
}

static void walk_to(uint32_t max_depth)
{
    if (!machine.table)
        finish_table();
    walk_begin(&machine.walk, ALL_REGISTERS, max_depth);
    while (step(&machine))
        continue;
    free(TAKE(machine.table));
}

/* The walk must find functions 0, 1, 2 and so on. */
static void expect(uint32_t depth, enum stack_status status)
{
    walk_to(FUNCTION_COUNT);
    assert_string_equal(stack_status_name(machine.walk.status), stack_status_name(status));
    assert_int_equal(machine.walk.depth, depth);
    for (uint32_t i = 0; i < depth; i++)
        assert_int_equal((machine.frames[i] - machine.is_return[i] - CODE) / FUNCTION_SIZE, i);
}

TEST(a_call_that_ends_a_function_belongs_to_that_function)
{
    reset();
    describe_frame(0, REGISTER_SP, 1);
    describe_frame(1, REGISTER_SP, 4);
    describe_outermost(2);
    machine.stack[0] = start_of(2);
    machine.stack[4] = inside(2);
    expect(3, STACK_COMPLETE);
}

TEST(data_is_never_taken_for_a_frame)
{
    reset();
    describe_frame(0, REGISTER_SP, 1);
    machine.stack[0] = 0x5ec4e7;
    expect(1, STACK_BAD_RETURN_ADDRESS);
}

TEST(a_zero_ends_a_stack_only_where_a_call_could_have_put_it)
{
    reset();
    describe_frame(0, REGISTER_SP, 2);
    expect(1, STACK_BAD_RETURN_ADDRESS);
    for (int32_t words = 1; words <= 2; words++) {
        reset();
        describe_frame(0, REGISTER_SP, 2);
        describe_frame(1, REGISTER_SP, words);
        machine.stack[1] = inside(1);
        expect(2, words == 2 ? STACK_COMPLETE : STACK_BAD_RETURN_ADDRESS);
    }
}

TEST(an_unreadable_stack_is_reported)
{
    reset();
    describe_frame(0, REGISTER_SP, STACK_WORDS + 1);
    expect(1, STACK_UNREADABLE);
}

TEST(a_stack_that_just_fits_is_whole)
{
    for (uint32_t limit = 1; limit <= 2; limit++) {
        reset();
        describe_frame(0, REGISTER_SP, 1);
        describe_outermost(1);
        machine.stack[0] = inside(1);
        walk_to(limit);
        assert_int_equal(machine.walk.depth, limit);
        assert_int_equal(machine.walk.status, limit == 2 ? STACK_COMPLETE : STACK_MAX_DEPTH);
    }
}

TEST(a_scratch_register_is_known_only_in_the_innermost_frame)
{
    reset();
    describe_frame(0, REGISTER_R10, 1);
    describe_frame(1, REGISTER_R10, 2);
    describe_outermost(2);
    machine.walk.registers[REGISTER_R10] = slot(3);
    machine.stack[3] = inside(1);
    machine.stack[4] = inside(2);
    expect(2, STACK_UNSUPPORTED_RULE);
}

TEST(a_signal_frame_restores_every_register_and_an_exact_address)
{
    enum {
        R10 = 5 + 2,
        SP = 5 + 15,
        IP = 5 + 16
    };
    reset();
    describe_frame(0, REGISTER_SP, 1);
    machine.rules[1] = number_signal_return(&machine.builder);
    describe_frame(2, REGISTER_R10, 1);
    describe_outermost(3);
    machine.stack[0] = inside(1);
    machine.stack[1 + R10] = slot(200);
    machine.stack[1 + SP] = slot(100);
    machine.stack[1 + IP] = start_of(2);
    machine.stack[200] = inside(3);
    expect(4, STACK_COMPLETE);
    assert_false(machine.is_return[2]);
}

TEST(a_return_address_may_be_in_a_register)
{
    struct general_rule rule = {{.base = REGISTER_SP}};
    rule.registers[REGISTER_IP] = (struct register_rule){RECOVER_AS_REGISTER, REGISTER_DI};
    reset();
    machine.rules[0] = number_general_rule(&machine.builder, &rule, false);
    describe_outermost(1);
    machine.walk.registers[REGISTER_DI] = inside(1);
    expect(2, STACK_COMPLETE);
}

TEST(a_frame_that_leads_to_itself_ends_the_walk)
{
    reset();
    describe_frame(0, REGISTER_SP, 0);
    machine.walk.registers[REGISTER_SP] = slot(1);
    machine.stack[0] = inside(0);
    expect(1, STACK_UNSUPPORTED_RULE);
}

TEST(only_the_parent_of_a_clone_has_a_caller)
{
    for (unsigned result = 0; result <= 1; result++) {
        reset();
        describe(0, (struct rule){WORD_SIZE, RULE_AFTER_CLONE, REGISTER_SP});
        describe_outermost(1);
        machine.walk.registers[REGISTER_AX] = result;
        machine.stack[0] = inside(1);
        expect(1 + result, STACK_COMPLETE);
    }
}

TEST(a_replaced_return_address_is_recovered)
{
    reset();
    describe_frame(0, REGISTER_SP, 2);
    describe_outermost(1);
    machine.stack[1] = TRAMPOLINE;
    machine.hijacked_slot = slot(1);
    machine.hijacked_address = inside(1);
    expect(2, STACK_COMPLETE);
}

TEST(a_prologue_without_cfi_does_not_skip_its_caller)
{
    static const struct {
        uint64_t code;
        unsigned pushed;
    } places[] = {{0xe5894855, 0}, {0xe58948, 1}, {0xc3, 0}, {0x55fa1e0ff3, 0}};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        reset();
        describe_outermost(2);
        machine.code = places[i].code;
        machine.stack[places[i].pushed] = inside(1);
        machine.walk.registers[REGISTER_BP] = slot(10);
        machine.stack[11] = inside(2);
        expect(3, STACK_COMPLETE);
    }
}

TEST(a_frame_pointer_that_is_none_is_reported)
{
    const uint64_t values[] = {0, 1, slot(0), slot(10) + 1, slot(10), slot(20), slot(STACK_WORDS)};
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        reset();
        machine.walk.registers[REGISTER_SP] = slot(4);
        machine.walk.registers[REGISTER_BP] = values[i];
        machine.stack[1] = inside(1);
        machine.stack[21] = 0x5ec4e7;
        expect(1, STACK_NO_UNWIND_INFO);
    }
}

TEST(other_registers_are_unknown_after_a_frame_pointer)
{
    reset();
    describe_frame(1, REGISTER_BX, 1);
    describe_outermost(2);
    machine.walk.registers[REGISTER_BP] = slot(2);
    machine.walk.registers[REGISTER_BX] = slot(8);
    machine.stack[3] = inside(1);
    machine.stack[8] = inside(2);
    expect(2, STACK_UNSUPPORTED_RULE);
}

static void push(uint64_t value)
{
    machine.walk.registers[REGISTER_SP] -= WORD_SIZE;
    machine.stack[(machine.walk.registers[REGISTER_SP] - STACK) / WORD_SIZE] = value;
}

/* Calls a function that saves some registers, spoils them, and may keep its CFA in one. */
static void enter_at_random(unsigned function, uint64_t *seed)
{
    uint64_t *registers = machine.walk.registers, cfa = registers[REGISTER_SP];
    struct general_rule rule = {{.base = REGISTER_SP}};
    rule.registers[REGISTER_IP] = (struct register_rule){RECOVER_AT_CFA, 0, -WORD_SIZE};
    push(inside(function + 1));
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++) {
        unsigned number = callee_saved_register(i);
        if (random_below(seed, 2))
            continue;
        push(registers[number]);
        rule.registers[number] =
            (struct register_rule){RECOVER_AT_CFA, 0, (int32_t)(registers[REGISTER_SP] - cfa)};
        registers[number] = random_next(seed);
        if (!random_below(seed, 4)) {
            rule.cfa.base = number;
            registers[number] = registers[REGISTER_SP];
        }
    }
    /* Return addresses of calls that have ended lie about on any stack. */
    for (uint64_t locals = random_below(seed, 8); locals; locals--)
        push(inside(random_below(seed, FUNCTION_COUNT)));
    rule.cfa.offset = (int32_t)(cfa - registers[rule.cfa.base]);
    if (!random_below(seed, 4)) {
        push(cfa - WORD_SIZE);
        rule.cfa = (struct cfa_rule){REGISTER_SP, .is_indirect = true, .addend = WORD_SIZE};
    }
    machine.rules[function] = number_general_rule(&machine.builder, &rule, false);
}

TEST(any_chain_of_calls_is_recovered)
{
    for (uint64_t trial = 0; trial < 2000; trial++) {
        uint64_t seed = trial;
        unsigned depth = 1 + random_below(&seed, FUNCTION_COUNT);
        reset();
        machine.walk.registers[REGISTER_SP] = slot(STACK_WORDS);
        describe_outermost(depth - 1);
        for (unsigned function = depth - 1; function--;)
            enter_at_random(function, &seed);
        expect(depth, STACK_COMPLETE);
    }
}

TEST(a_damaged_table_and_stack_yield_only_addresses_of_code)
{
    uint64_t frames = 0;
    for (uint64_t trial = 0; trial < 2000; trial++) {
        uint64_t seed = trial;
        reset();
        machine.walk.registers[REGISTER_SP] = slot(STACK_WORDS);
        for (unsigned function = FUNCTION_COUNT; function--;)
            enter_at_random(function, &seed);
        finish_table();
        uint32_t *words = machine.table->rest;
        uint32_t count = machine.table->header.word_count - WORDS_IN(struct table_header);
        for (unsigned i = 0; i < 20; i++) {
            words[random_below(&seed, count)] ^= 1U << random_below(&seed, 32);
            machine.stack[random_below(&seed, STACK_WORDS)] = random_next(&seed);
        }
        walk_to(FUNCTION_COUNT);
        for (uint32_t i = 0; i < machine.walk.depth; i++, frames++)
            assert_in_range(machine.frames[i], CODE, start_of(FUNCTION_COUNT));
    }
    assert_true(frames > 10000);
}

RUN_TESTS(cmocka_unit_test(a_call_that_ends_a_function_belongs_to_that_function),
          cmocka_unit_test(data_is_never_taken_for_a_frame),
          cmocka_unit_test(a_zero_ends_a_stack_only_where_a_call_could_have_put_it),
          cmocka_unit_test(an_unreadable_stack_is_reported),
          cmocka_unit_test(a_stack_that_just_fits_is_whole),
          cmocka_unit_test(a_scratch_register_is_known_only_in_the_innermost_frame),
          cmocka_unit_test(a_signal_frame_restores_every_register_and_an_exact_address),
          cmocka_unit_test(a_return_address_may_be_in_a_register),
          cmocka_unit_test(a_frame_that_leads_to_itself_ends_the_walk),
          cmocka_unit_test(only_the_parent_of_a_clone_has_a_caller),
          cmocka_unit_test(a_replaced_return_address_is_recovered),
          cmocka_unit_test(a_prologue_without_cfi_does_not_skip_its_caller),
          cmocka_unit_test(a_frame_pointer_that_is_none_is_reported),
          cmocka_unit_test(other_registers_are_unknown_after_a_frame_pointer),
          cmocka_unit_test(any_chain_of_calls_is_recovered),
          cmocka_unit_test(a_damaged_table_and_stack_yield_only_addresses_of_code))
