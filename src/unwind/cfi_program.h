/* Runs the instructions of CFI entries, which gives their rows. */
#pragma once

#include "unwind/cfi_section.h"
#include "unwind/rows.h"

void cfi_compile(const struct cfi_section *section, struct table_builder *builder, row_list *rows);

/*
 * The rule for one address, with no allocation. For RULE_GENERAL and RULE_SIGNAL it fills `general`
 * and leaves the operand to the caller.
 */
struct rule cfi_rule_at(const struct cfi_section *section, const struct cfi_common *common,
                        const struct cfi_entry *entry, uint64_t address,
                        struct general_rule *general);
