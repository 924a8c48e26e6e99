#include "support/unit.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "binary/binary_set.h"
#include "inprocess/sampler/loaded_code.h"
#include "inprocess/sampler/own_walker.h"
#include "unwind/table_store.h"

#define DEPTH 256
#define PAGE 4096

static uint64_t frames[DEPTH];
static struct own_walker *walker;

static bool accept_region(void *context, const struct region_message *region)
{
    (void)context;
    return region->start < region->end;
}

static struct own_stack walk(const mcontext_t *registers)
{
    if (!walker) {
        void *memory = mmap(NULL, own_walker_size(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(memory != MAP_FAILED && loaded_code_prepare());
        walker = own_walker_place(memory, true, (struct region_listener){accept_region});
    }
    struct own_stack stack = {frames, DEPTH};
    assert_true(own_walk(walker, registers, clock_now(), &stack));
    return stack;
}

__attribute__((noinline)) static int compare_with_libgcc(const void *a, const void *b)
{
    void *expected[DEPTH];
    ucontext_t context;
    getcontext(&context);
    struct own_stack stack = walk(&context.uc_mcontext);
    int depth = backtrace(expected, DEPTH);
    assert_int_equal(stack.status, STACK_COMPLETE);
    assert_in_range(depth - (int)stack.depth, 0, 1); /* a sanitizer adds a frame */
    for (uint32_t i = 1; i < stack.depth; i++)
        assert_ptr_equal(frames[stack.depth - i] & FRAME_ADDRESS_MASK, expected[depth - i]);
    return *(const int *)a - *(const int *)b;
}

TEST(a_walk_finds_what_backtrace_does)
{
    int numbers[] = {4, 1, 3, 9, 2, 8, 7};
    qsort(numbers, ARRAY_SIZE(numbers), sizeof(*numbers), compare_with_libgcc);
    assert_int_equal(numbers[0], 1);
}

void call_with_cfa_in_rbx(void (*function)(void **state));
__asm__(".pushsection .text; call_with_cfa_in_rbx: .cfi_startproc;"
        "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16;"
        "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; sub $64, %rsp; call *%rdi;"
        "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .popsection");

TEST(a_rule_may_need_a_register_that_the_fast_path_gives_up)
{
    call_with_cfa_in_rbx(a_walk_finds_what_backtrace_does);
}

TEST(wild_registers_and_stacks_never_fault_and_give_only_code)
{
    uint8_t *pages = mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && !mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE));
    uint64_t seed = 1, *words = (uint64_t *)(pages + PAGE), deeper = 0;
    const uint64_t bases[] = {0,
                              (uint64_t)pages,
                              (uint64_t)words,
                              (uint64_t)&seed,
                              (uint64_t)dlsym(RTLD_NEXT, "getaddrinfo"),
                              (uint64_t)walk,
                              UINT64_MAX - PAGE,
                              1ULL << 47};
    for (unsigned round = 0; round < 5000; round++) {
        mcontext_t registers;
        for (size_t i = 0; i < NGREG + 32; i++) {
            uint64_t value =
                bases[random_below(&seed, ARRAY_SIZE(bases))] + random_below(&seed, 2 * PAGE);
            *(i < NGREG ? (uint64_t *)&registers.gregs[i]
                        : &words[random_below(&seed, PAGE / sizeof(*words))]) =
                round % 4 ? value & -8ULL : value;
        }
        struct own_stack stack = walk(&registers);
        for (uint32_t i = 1; i < stack.depth; i++)
            assert_true(dladdr((void *)(frames[i] & FRAME_ADDRESS_MASK), &(Dl_info){0}));
        deeper += stack.depth > 1;
    }
    assert_true(deeper > 20);
}

TEST(more_regions_than_fit_start_the_table_afresh)
{
    enum {
        COUNT = 2 * MAX_REGIONS + 10
    };
    uint8_t *pages = mmap(NULL, 2UL * COUNT * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    for (size_t i = 0; i < COUNT; i++) {
        uint8_t *code = pages + 2 * i * PAGE;
        require(!mprotect(code, PAGE, PROT_READ | PROT_EXEC));
        mcontext_t registers = {.gregs = {[REG_RIP] = (greg_t)code, [REG_RSP] = (greg_t)&i}};
        assert_int_equal(walk(&registers).status, STACK_NO_UNWIND_INFO);
        assert_true(frames[0] >> FRAME_REGION_SHIFT);
    }
    munmap(pages, 2UL * COUNT * PAGE);
}

TEST(rules_from_memory_are_those_of_the_compiled_table)
{
    static struct maps_reader reader;
    static struct region_message region;
    struct loaded_code code;
    uint64_t in_libc = (uint64_t)dlsym(RTLD_NEXT, "gnu_get_libc_version"), compared = 0;
    struct object_identity object = object_at(in_libc, false);
    require(loaded_code_describe(&object, in_libc, &reader, &code, &region));
    AUTO(binary_set) *binaries = NULL;
    struct mapped_binary binary;
    struct rule instead;
    assert_ok(binary_set_new(&(struct binary_set_options){.is_live = true}, &binaries));
    assert_ok(binary_set_map(
        binaries, &(struct mapped_file){getpid(), .path = region.path, .build_id = region.build_id},
        &binary));
    AUTO_FREE struct unwind_table *table = table_for_binary(binaries, binary.info->id, &instead);
    require(table);
    for (uint64_t address = code.start; address < code.end; address += 7) {
        struct general_rule general;
        struct rule rule = loaded_code_rule(&code, address, &general);
        struct rule expected =
            unwind_table_find(table, address - region.start + region.file_offset);
        if (rule.kind == RULE_NONE)
            continue;
        if (rule.kind == RULE_GENERAL || rule.kind == RULE_SIGNAL)
            assert_memory_equal(&general, (uint32_t *)table + (rule.operand = expected.operand),
                                sizeof(general));
        /* That one is recognised by its bytes, also in the middle of an instruction. */
        if (rule.kind != RULE_AFTER_CLONE)
            assert_memory_equal(&rule, &expected, sizeof(rule));
        compared++;
    }
    assert_true(compared > (code.end - code.start) / 8);
}

RUN_TESTS(cmocka_unit_test(a_walk_finds_what_backtrace_does),
          cmocka_unit_test(a_rule_may_need_a_register_that_the_fast_path_gives_up),
          cmocka_unit_test(wild_registers_and_stacks_never_fault_and_give_only_code),
          cmocka_unit_test(more_regions_than_fit_start_the_table_afresh),
          cmocka_unit_test(rules_from_memory_are_those_of_the_compiled_table))
