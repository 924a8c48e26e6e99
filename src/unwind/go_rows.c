#include "unwind/go_rows.h"

#include "binary/go_table.h"
#include "unwind/instruction.h"
#include "unwind/trampolines.h"

/* The runtime's functions that switch stacks do so well within this many bytes. */
#define MAX_INSPECTED 1024
#define MAX_FRAME_SIZE (1 << 30)
#define SAVED_BP_INDEX 1

struct go_compiler {
    const struct elf_file *file;
    struct go_table *table;
    struct table_builder *builder;
    row_list *rows;

    struct go_function function;
    uint64_t offset; /* of the function, in the file */
    bool has_frame;
};

static bool is_named(const struct go_compiler *compiler, const char *name)
{
    return !strcmp(compiler->function.name, name);
}

static void set_rule(struct go_compiler *compiler, uint64_t address, struct rule rule)
{
    rows_set(compiler->builder, compiler->rows,
             compiler->offset + (address - compiler->function.start),
             number_rule(compiler->builder, rule));
}

/* Gives rules of one kind to the code from `from` on. A frame's top word is the caller's rbp. */
static void add_frame_sizes(struct go_compiler *compiler, uint64_t from, enum rule_kind kind)
{
    const struct go_function *function = &compiler->function;
    struct go_values sizes = go_values_start(compiler->table, function, function->frame_sizes);
    while (go_values_next(&sizes) && sizes.start < function->end) {
        if (sizes.value < 0 || sizes.value > MAX_FRAME_SIZE) {
            set_rule(compiler, sizes.start, (struct rule){STACK_MALFORMED_BINARY, RULE_STOP});
            return;
        }
        /* The instruction that follows the first change of rsp has yet to store or change rbp. */
        uint64_t saved_from = sizes.start + (sizes.value && !compiler->has_frame);
        compiler->has_frame |= sizes.value > 0;
        struct rule rule = {sizes.value + WORD_SIZE, kind, REGISTER_SP};
        if (sizes.end <= from)
            continue;
        set_rule(compiler, MAX(sizes.start, from), rule);
        rule.saved[SAVED_BP_INDEX] = sizes.value >= WORD_SIZE ? 2 : 0;
        set_rule(compiler, MAX(saved_from, from), rule);
    }
}

static bool switches_stack(const struct instruction *instruction)
{
    bool adjusts = instruction->operation == OPERATION_ADD && instruction->source == REGISTER_SP;
    return (instruction->written >> REGISTER_SP & 1) && !adjusts;
}

/* Whether the code that it runs on another stack returns to it, with its caller still waiting. */
static bool switches_back(const struct go_compiler *compiler)
{
    /* Until Go 1.21 these two have no frame, so the walk leaves out their direct caller. */
    if (is_named(compiler, "runtime.systemstack") || is_named(compiler, "runtime.asmcgocall"))
        return true;
    return compiler->has_frame && !is_named(compiler, "runtime.mcall") &&
           !is_named(compiler, "runtime.clone");
}

/* Frame sizes hold only until the first switch. */
static void add_switch(struct go_compiler *compiler, struct bytes code)
{
    struct instruction next;
    for (uint64_t address = compiler->function.start; instruction_decode(code, address, &next);) {
        address += next.length;
        code = (struct bytes){code.data + next.length, code.size - next.length};
        if (next.operation == OPERATION_SYSTEM_CALL && is_named(compiler, "runtime.clone"))
            add_frame_sizes(compiler, address, RULE_AFTER_CLONE);
        if (switches_stack(&next)) {
            uint8_t kind = switches_back(compiler) ? RULE_FRAME_POINTER : RULE_OUTERMOST;
            set_rule(compiler, address, (struct rule){.kind = kind});
            return;
        }
    }
}

static struct usp_error *add_function(struct go_compiler *compiler)
{
    const struct go_function *function = &compiler->function;
    compiler->has_frame = false;
    /* Go's own tracebacks end at its signal handler, beyond which is an ordinary signal frame. */
    if ((function->flags & GO_TOP_FRAME) && !is_named(compiler, "runtime.sigtramp")) {
        set_rule(compiler, function->start, (struct rule){.kind = RULE_OUTERMOST});
        return NULL;
    }
    add_frame_sizes(compiler, function->start, RULE_SIMPLE);
    if (!(function->flags & GO_WRITES_SP) && !strstr(function->name, "runtime.sigreturn"))
        return NULL;
    uint8_t start[MAX_INSPECTED];
    struct bytes code = {start, MIN(function->end - function->start, sizeof(start))};
    TRY(elf_file_read_into(compiler->file, compiler->offset, code.size, start));
    if (signal_return_length(code) && compiler->offset)
        rows_set(compiler->builder, compiler->rows, compiler->offset - 1,
                 number_signal_return(compiler->builder));
    else
        add_switch(compiler, code);
    return NULL;
}

struct usp_error *add_go_rows(const struct elf_file *file, struct table_builder *builder,
                              row_list *layer)
{
    AUTO(go_table) *table = NULL;
    TRY(go_table_open(file, &table));
    struct go_compiler compiler = {file, table, builder, layer};
    struct go_function *function = &compiler.function;
    for (uint32_t index = 0; table && index < go_table_count(table); index++) {
        /* C functions that Go's linker has placed are listed too, without frame sizes. */
        if (!go_table_function(table, index, function) || !function->frame_sizes ||
            function->end <= function->start ||
            !elf_file_offset_of(file, function->start, &compiler.offset))
            continue;
        struct usp_error *error = add_function(&compiler);
        rows_set(builder, layer, compiler.offset + (function->end - function->start), NO_RULE);
        TRY(error);
    }
    return NULL;
}
