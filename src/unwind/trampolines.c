#include "unwind/trampolines.h"

#include "unwind/instruction.h"

/* Where uc_mcontext starts in the ucontext at rsp. */
#define SAVED_REGISTERS_OFFSET 40
#define MIN_FIBER_ENTRY_SIZE 16
#define MAX_FIBER_ENTRY_SIZE 48

/* Moves past `text`, a string literal of machine code, if `code` starts with it. */
#define SKIP(code, text) skip((code), (text), sizeof(text) - 1)

static bool skip(struct bytes *code, const char *text, size_t length)
{
    if (code->size < length || memcmp(code->data, text, length) != 0)
        return false;
    *code = (struct bytes){code->data + length, code->size - length};
    return true;
}

size_t signal_return_length(struct bytes code)
{
    size_t size = code.size;
    /* mov $15, %rax (or %eax); syscall */
    bool is_found =
        SKIP(&code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") || SKIP(&code, "\xb8\x0f\0\0\0\x0f\x05");
    return is_found ? size - code.size : 0;
}

uint32_t number_signal_return(struct table_builder *builder)
{
    /* In the order of struct sigcontext. */
    static const uint8_t numbers[REGISTER_COUNT] = {
        REGISTER_R8,  REGISTER_R9,  REGISTER_R10, REGISTER_R11, REGISTER_R12, REGISTER_R13,
        REGISTER_R14, REGISTER_R15, REGISTER_DI,  REGISTER_SI,  REGISTER_BP,  REGISTER_BX,
        REGISTER_DX,  REGISTER_AX,  REGISTER_CX,  REGISTER_SP,  REGISTER_IP,
    };
    struct general_rule rule = {{.base = REGISTER_SP}};
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        rule.registers[numbers[i]] = (struct register_rule){RECOVER_AT_REGISTER, REGISTER_SP,
                                                            SAVED_REGISTERS_OFFSET + i * WORD_SIZE};
    return number_general_rule(builder, &rule, true);
}

bool begins_thread(struct bytes code)
{
    return SKIP(&code, "\x31\xed") || SKIP(&code, "\x48\x31\xed"); /* xor %ebp, %ebp */
}

bool tests_clone_result(struct bytes code)
{
    if (!SKIP(&code, "\x85\xc0") && !SKIP(&code, "\x48\x85\xc0")) /* test %eax, %eax */
        return false;
    /* musl falls through to the child. */
    if (code.size > 2 && code.data[0] == 0x75) /* jnz */
        return begins_thread((struct bytes){code.data + 2, code.size - 2});
    /* glibc ends its CFI for just this: jl to an error, jz over a ret to the child's own CFI. */
    struct instruction error;
    if (!instruction_decode(code, 0, &error) || error.operation != OPERATION_BRANCH)
        return false;
    code = (struct bytes){code.data + error.length, code.size - error.length};
    return SKIP(&code, "\x74\x01\xc3") && (!code.size || begins_thread(code));
}

bool holds_c_library(const struct cfi_section *eh_frame)
{
    vector_each(common, &eh_frame->commons)
        if (common->is_signal)
            return true;
    return false;
}

struct usp_error *add_fiber_entry(const struct elf_file *file, const struct cfi_section *eh_frame,
                                  struct table_builder *builder, row_list *layer)
{
    vector_each(entry, &eh_frame->entries) {
        uint8_t start[MIN_FIBER_ENTRY_SIZE];
        /* Its instructions are no more than padding, which spares most reads. */
        if (entry->size < sizeof(start) || entry->size > MAX_FIBER_ENTRY_SIZE || !entry->offset ||
            entry->instructions.size > WORD_SIZE)
            continue;
        TRY(elf_file_read_into(file, entry->offset, sizeof(start), start));
        struct bytes code = {start, sizeof(start)};
        SKIP(&code, "\xf3\x0f\x1e\xfa");  /* endbr64 */
        if (!SKIP(&code, "\x48\x89\xdc")) /* mov %rbx, %rsp, with which nothing callable starts */
            continue;
        rows_set(builder, layer, entry->offset - 1,
                 number_rule(builder, (struct rule){.kind = RULE_FIBER_ENTRY}));
        rows_set(builder, layer, entry->offset,
                 number_rule(builder, (struct rule){.kind = RULE_OUTERMOST}));
        rows_set(builder, layer, entry->offset + entry->size, NO_RULE);
    }
    return NULL;
}
