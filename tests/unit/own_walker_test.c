#include "support/unit.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "binary/binary_set.h"
#include "unwind/table_store.h"

/* NOLINTNEXTLINE(bugprone-suspicious-include): to walk without the fast path too */
#include "inprocess/sampler/own_walker.c"

#define DEPTH 256
#define PAGE 4096

static uint64_t frames[DEPTH], last_inode;
static struct own_walker *walker;

static bool accept_region(void *context, const struct region_message *region)
{
    (void)context;
    last_inode = region->inode;
    return region->start < region->end;
}

static struct own_stack walk_at(const mcontext_t *registers, uint64_t now, uint32_t max_depth)
{
    if (!walker) {
        void *memory = mmap(NULL, own_walker_size(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(memory != MAP_FAILED && loaded_code_prepare());
        walker = own_walker_place(memory, true, (struct region_listener){accept_region});
    }
    struct own_stack stack = {frames, max_depth};
    assert_true(own_walk(walker, registers, now, &stack));
    return stack;
}

static struct own_stack walk(const mcontext_t *registers)
{
    return walk_at(registers, clock_now(), DEPTH);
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

/* Each has two bytes of code, and a different way to its caller. The last has no CFI. */
extern const char odd_functions[], odd_functions_end[];
#define ODD(cfi) ".cfi_startproc;" cfi "; nop; nop; .cfi_endproc;"
/* clang-format off */
__asm__(".pushsection .text; odd_functions:"
        ODD("")
        ODD(".cfi_def_cfa_offset 32")
        ODD(".cfi_def_cfa_offset 32; .cfi_offset %rbp, -24")
        ODD(".cfi_def_cfa_offset 48; .cfi_offset %rbx, -16; .cfi_offset %r12, -32")
        ODD(".cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16")
        ODD(".cfi_def_cfa %rbp, 16")
        ODD(".cfi_def_cfa %rbx, 16; .cfi_offset %rbx, -16")
        ODD(".cfi_def_cfa %rax, 16")
        ODD(".cfi_def_cfa_offset 0")
        ODD(".cfi_def_cfa_offset 16; .cfi_register %rbp, %r12")
        ODD(".cfi_def_cfa_offset 16; .cfi_undefined %rbp")
        ODD(".cfi_signal_frame; .cfi_def_cfa_offset 32; .cfi_offset %rbx, -24")
        ODD(".cfi_undefined %rip")
        "nop; nop; odd_functions_end: .popsection");
/* clang-format on */

TEST(the_fast_path_gives_what_the_stepper_alone_does)
{
    enum {
        WORDS = 128
    };
    uint64_t seed = 5, words[WORDS + 16] = {0}, expected[DEPTH], seen[STACK_STATUS_COUNT] = {0};
    const uint64_t kinds = (odd_functions_end - odd_functions) / 2;
    for (unsigned round = 0; round < 50000; round++) {
        /* Callers stand at odd indexes, as after a call, and saved registers between them. */
        mcontext_t registers;
        for (size_t i = 0; i < WORDS + NGREG; i++) {
            bool is_code = i < WORDS ? i % 2 == !!random_below(&seed, 16) : i - WORDS == REG_RIP;
            uint64_t kind = random_below(&seed, random_below(&seed, 2) ? kinds : 4);
            uint64_t above = (i < WORDS ? i & -2UL : 0) + 2 * random_below(&seed, 8);
            uint64_t value =
                is_code ? (uint64_t)odd_functions + 2 * kind + 1 : (uint64_t)&words[above];
            *(i < WORDS ? &words[i] : (uint64_t *)&registers.gregs[i - WORDS]) =
                random_below(&seed, 64) ? value : random_below(&seed, 2) * WORD_SIZE;
        }
        registers.gregs[REG_RSP] = (greg_t)&words[2];
        uint32_t max_depth = 1 + random_below(&seed, 24);
        struct own_stack stack = walk_at(&registers, 0, max_depth);
        struct stepper *stepper = &walker->stepper;
        stepper->frames = expected;
        walk_from(stepper, &registers, max_depth, false);
        assert_int_equal(stack.status, stepper->walk.status);
        assert_int_equal(stack.depth, MAX(stepper->walk.depth, 1));
        assert_memory_equal(frames, expected, stepper->walk.depth * sizeof(*frames));
        seen[stack.status] += stack.depth > 3;
    }
    assert_true(seen[STACK_COMPLETE] && seen[STACK_MAX_DEPTH] && seen[STACK_UNSUPPORTED_RULE] &&
                seen[STACK_NO_UNWIND_INFO] && seen[STACK_BAD_RETURN_ADDRESS]);
}

/* Without CFI, as lld and mold leave their PLTs. The caller keeps a frame pointer. */
extern const char after_call[], in_frameless_leaf[], lld_plt[], ibt_plt[], mold_plt[];
__asm__(".pushsection .text; .cfi_startproc; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16;"
        "call 1f; after_call: nop; .cfi_endproc; 1: nop; in_frameless_leaf: nop; ret; .skip 512;"
        "lld_plt: jmp *0(%rip); ibt_plt: endbr64; bnd jmp *0(%rip);"
        "mold_plt: endbr64; mov $1, %r11d; jmp *0(%rip); .popsection");

TEST(code_that_makes_no_frame_does_not_hide_its_caller)
{
    const char *const places[] = {in_frameless_leaf, lld_plt,      ibt_plt,      ibt_plt + 4,
                                  mold_plt,          mold_plt + 4, mold_plt + 10};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const uint64_t words[] = {(uint64_t)after_call, 0, (uint64_t)odd_functions + 1, 0};
        mcontext_t registers = {.gregs = {[REG_RIP] = (greg_t)places[i],
                                          [REG_RSP] = (greg_t)words,
                                          [REG_RBP] = (greg_t)&words[1]}};
        assert_int_equal(walk(&registers).depth, 3);
        assert_ptr_equal(frames[1] & FRAME_ADDRESS_MASK, after_call);
    }
}

TEST(a_file_that_is_mapped_over_another_is_noticed)
{
    void *code = NULL;
    for (uint64_t i = 0; i < 2; i++) {
        AUTO_CLOSE int fd = memfd_create("code", MFD_CLOEXEC);
        struct stat status;
        require(!ftruncate(fd, PAGE) && !fstat(fd, &status));
        code = mmap(code, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | (i ? MAP_FIXED : 0), fd, 0);
        mcontext_t registers = {.gregs = {[REG_RIP] = (greg_t)code, [REG_RSP] = (greg_t)&i}};
        walk_at(&registers, clock_now() + 2 * i * GENERATED_CODE_LIFE, DEPTH);
        assert_int_equal(last_inode, status.st_ino);
    }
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
          cmocka_unit_test(the_fast_path_gives_what_the_stepper_alone_does),
          cmocka_unit_test(code_that_makes_no_frame_does_not_hide_its_caller),
          cmocka_unit_test(a_file_that_is_mapped_over_another_is_noticed),
          cmocka_unit_test(wild_registers_and_stacks_never_fault_and_give_only_code),
          cmocka_unit_test(more_regions_than_fit_start_the_table_afresh),
          cmocka_unit_test(rules_from_memory_are_those_of_the_compiled_table))
