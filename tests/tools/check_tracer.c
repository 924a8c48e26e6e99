/* Traces a file's code as if it had no CFI, and compares the rules with that CFI. */
#include <inttypes.h>

#include "unwind/cfi_program.h"
#include "unwind/code_tracer.h"

struct comparison {
    struct table_builder builder;
    row_list described, traced;
    uint64_t instructions, same, wrong, undecoded;
};

static bool saves_alike(const struct rule *truth, const struct rule *traced)
{
    /* The two may notice a push or pop an instruction apart, but never disagree on its place. */
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        if (truth->saved[i] && traced->saved[i] && truth->saved[i] != traced->saved[i])
            return false;
    return true;
}

static void compare_at(struct comparison *comparison, uint64_t offset)
{
    const struct table_builder *builder = &comparison->builder;
    const struct rule *truth = numbered_rule(builder, rows_rule_at(&comparison->described, offset));
    const struct rule *traced = numbered_rule(builder, rows_rule_at(&comparison->traced, offset));
    if (truth->kind != RULE_SIMPLE)
        return;
    comparison->instructions++;
    if (traced->kind == RULE_NONE ||
        (traced->kind == RULE_SIMPLE && traced->cfa_register != truth->cfa_register))
        return;
    if (traced->kind == RULE_SIMPLE && traced->operand == truth->operand &&
        saves_alike(truth, traced))
        comparison->same++;
    else if (comparison->wrong++ < 20)
        fprintf(stderr, "%#" PRIx64 ": traced %d, described %d\n", offset, traced->operand,
                truth->operand);
}

static struct usp_error *compare_function(struct comparison *comparison,
                                          const struct elf_file *file,
                                          const struct cfi_entry *entry)
{
    CLEANUP(buffer_free) struct buffer code = {0};
    TRY(elf_file_read(file, entry->offset, entry->size, &code));
    struct instruction next;
    for (size_t at = 0; at < code.size; at += next.length) {
        if (!instruction_decode((struct bytes){code.data + at, code.size - at}, 0, &next)) {
            comparison->undecoded++;
            break;
        }
        if (next.operation != OPERATION_NOP && next.operation != OPERATION_TRAP)
            compare_at(comparison, entry->offset + at);
    }
    return NULL;
}

static struct usp_error *compare(const char *path, struct comparison *comparison)
{
    AUTO(elf_file) *file = NULL;
    CLEANUP(cfi_section_free) struct cfi_section section = {0};
    CLEANUP(code_gaps_free) struct code_gaps gaps = {0};
    const row_list nothing = {0};
    TRY(elf_file_open(path, &file));
    TRY(cfi_read_eh_frame(file, &section));
    cfi_compile(&section, &comparison->builder, &comparison->described);
    TRY(code_gaps_read(file, &nothing, true, &gaps));
    TRY(trace_gaps(file, &gaps, &nothing, &comparison->builder, &comparison->traced));
    vector_each(entry, &section.entries)
        TRY(compare_function(comparison, file, entry));
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    struct comparison comparison = {0};
    AUTO(usp_error) *error = compare(argv[1], &comparison);
    if (error)
        fprintf(stderr, "%s\n", usp_error_message(error));
    printf("%" PRIu64 " instructions %" PRIu64 " same %" PRIu64 " wrong %" PRIu64 " undecoded\n",
           comparison.instructions, comparison.same, comparison.wrong, comparison.undecoded);
    table_builder_free(&comparison.builder);
    vector_free(&comparison.described);
    vector_free(&comparison.traced);
    return error != NULL;
}
