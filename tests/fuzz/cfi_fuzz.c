/* An ELF file, whose table is compiled from its CFI, Go's tables and its machine code. */
#include "unwind/cfi_ranges.h"
#include "unwind/table.h"

static void check_rules(const struct unwind_table *table)
{
    const struct rule *rules =
        (const struct rule *)((const uint32_t *)table + table->header.first_rule);
    uint32_t first_row = WORDS_IN(struct table_header) + table->header.page_count + 1;
    for (uint32_t row = first_row; row < table->header.first_rule; row++) {
        struct rule rule = rules[unwind_table_word(table, row) & ((1U << ROW_RULE_BITS) - 1)];
        bool is_general = rule.kind == RULE_GENERAL || rule.kind == RULE_SIGNAL;
        if (rule.kind >= RULE_UNMAPPED || rule.cfa_register >= REGISTER_IP ||
            (rule.kind == RULE_STOP && !stack_is_truncated(rule.operand)) ||
            (is_general && rule.operand + WORDS_IN(struct general_rule) > table->header.word_count))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(elf_file) *file = NULL;
    AUTO(cfi_ranges) *ranges = NULL;
    AUTO_FREE struct unwind_table *table = NULL;
    if (error_discard(elf_file_from_memory((struct bytes){data, size}, "input", &file)))
        return 0;
    error_discard(cfi_ranges_read(file, &ranges));
    if (!error_discard(unwind_table_build(file, (struct debug_file_source){0}, &table)))
        check_rules(table);
    return 0;
}
