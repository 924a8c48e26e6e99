/* Builds a table from layers of rows, each from one source of knowledge about the code. */
#pragma once

#include "base/intern.h"
#include "unwind/table.h"

/* Rule number 0: a gap, through which the layer below shows. */
#define NO_RULE 0

struct row {
    uint32_t offset; /* in the file; the row holds until the next one */
    uint32_t rule;
};

typedef VECTOR(struct row) row_list;

/* Numbers the distinct rules. A failed allocation sets `failed`, which table_finish reports. */
struct table_builder {
    struct intern_table rules, general_rules;
    bool failed;
};

void table_builder_free(struct table_builder *builder);

uint32_t number_rule(struct table_builder *builder, struct rule rule);
/* False if the rule has no short form. */
bool rule_shorten(const struct general_rule *general, struct rule *rule);
/* Uses the short form where the rule has one. */
uint32_t number_general_rule(struct table_builder *builder, const struct general_rule *rule,
                             bool is_signal);
const struct rule *numbered_rule(const struct table_builder *builder, uint32_t number);

/* Makes `rule` hold from `offset` on; rows at or beyond that offset are dropped. */
void rows_set(struct table_builder *builder, row_list *rows, uint64_t offset, uint32_t rule);
uint32_t rows_rule_at(const row_list *rows, uint64_t offset);
/* Lays `upper` over `rows`, and empties it. Both end with a NO_RULE row, if they have any. */
void rows_cover(struct table_builder *builder, row_list *rows, row_list *upper);

MUST_USE struct usp_error *table_finish(struct table_builder *builder, const row_list *rows,
                                        struct unwind_table **table);
