#include "unwind/rows.h"

#include <string.h>

void table_builder_free(struct table_builder *builder)
{
    intern_free(&builder->rules);
    intern_free(&builder->general_rules);
}

static uint32_t number_in(struct table_builder *builder, struct intern_table *set, const void *rule,
                          size_t size)
{
    uint32_t number = intern(set, rule, size);
    builder->failed |= number == INTERN_NONE;
    return builder->failed ? 0 : number;
}

uint32_t number_rule(struct table_builder *builder, struct rule rule)
{
    if (!builder->rules.keys.count)
        number_in(builder, &builder->rules, &(struct rule){.kind = RULE_NONE}, sizeof(rule));
    return number_in(builder, &builder->rules, &rule, sizeof(rule));
}

const struct rule *numbered_rule(const struct table_builder *builder, uint32_t number)
{
    static const struct rule none = {.kind = RULE_NONE};
    return number ? (const struct rule *)builder->rules.keys.items[number].data : &none;
}

bool rule_shorten(const struct general_rule *general, struct rule *rule)
{
    const struct register_rule *registers = general->registers;
    if (general->cfa.is_indirect || general->cfa.scale ||
        registers[REGISTER_SP].recovery != RECOVER_SAME ||
        registers[REGISTER_IP].recovery != RECOVER_AT_CFA ||
        registers[REGISTER_IP].offset != -WORD_SIZE)
        return false;
    *rule = (struct rule){general->cfa.offset, RULE_SIMPLE, general->cfa.base};
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++) {
        struct register_rule saved = registers[callee_saved_register(i)];
        if (saved.recovery == RECOVER_SAME)
            continue;
        if (saved.recovery != RECOVER_AT_CFA || saved.offset >= 0 || saved.offset % WORD_SIZE ||
            saved.offset < -UINT8_MAX * WORD_SIZE)
            return false;
        rule->saved[i] = -saved.offset / WORD_SIZE;
    }
    return true;
}

uint32_t number_general_rule(struct table_builder *builder, const struct general_rule *rule,
                             bool is_signal)
{
    struct rule short_form;
    if (is_signal || !rule_shorten(rule, &short_form))
        short_form = (struct rule){
            .operand = number_in(builder, &builder->general_rules, rule, sizeof(*rule)),
            .kind = is_signal ? RULE_SIGNAL : RULE_GENERAL,
        };
    return number_rule(builder, short_form);
}

void rows_set(struct table_builder *builder, row_list *rows, uint64_t offset, uint32_t rule)
{
    /* Code beyond 4 GiB into a file has no rules. */
    if (offset >= UINT32_MAX) {
        offset = UINT32_MAX;
        rule = NO_RULE;
    }
    while (rows->count && vector_last(rows)->offset >= offset)
        rows->count--;
    if (rule != (rows->count ? vector_last(rows)->rule : NO_RULE))
        builder->failed |= !vector_push(rows, (struct row){offset, rule});
}

uint32_t rows_rule_at(const row_list *rows, uint64_t offset)
{
    size_t count = vector_partition_point(rows, row, row->offset <= offset);
    return count ? rows->items[count - 1].rule : NO_RULE;
}

void rows_cover(struct table_builder *builder, row_list *rows, row_list *upper)
{
    if (!upper->count)
        return;
    CLEANUP(vector_free) row_list lower = *rows;
    *rows = (row_list){0};
    if (!lower.count) {
        *rows = *upper;
        *upper = (row_list){0};
        return;
    }
    uint32_t below = NO_RULE, above = NO_RULE;
    for (size_t i = 0, j = 0; i < lower.count || j < upper->count;) {
        uint32_t offset;
        if (j == upper->count ||
            (i < lower.count && lower.items[i].offset < upper->items[j].offset)) {
            offset = lower.items[i].offset;
            below = lower.items[i++].rule;
        } else {
            offset = upper->items[j].offset;
            above = upper->items[j++].rule;
        }
        rows_set(builder, rows, offset, above != NO_RULE ? above : below);
    }
    vector_free(upper);
}

static void put_rules(const struct table_builder *builder, uint32_t *words, uint32_t first_rule)
{
    struct rule *rules = (struct rule *)(words + first_rule);
    uint32_t first_general = first_rule + builder->rules.keys.count * WORDS_IN(struct rule);
    for (size_t i = 0; i < builder->rules.keys.count; i++) {
        rules[i] = *numbered_rule(builder, i);
        if (rules[i].kind == RULE_GENERAL || rules[i].kind == RULE_SIGNAL)
            rules[i].operand = first_general + rules[i].operand * WORDS_IN(struct general_rule);
    }
    for (size_t i = 0; i < builder->general_rules.keys.count; i++)
        memcpy(words + first_general + i * WORDS_IN(struct general_rule),
               builder->general_rules.keys.items[i].data, sizeof(struct general_rule));
}

struct usp_error *table_finish(struct table_builder *builder, const row_list *rows,
                               struct unwind_table **table)
{
    number_rule(builder, (struct rule){.kind = RULE_NONE});
    TRY_ALLOC(!builder->failed);
    struct table_header header = {0};
    if (rows->count) {
        header.first_page = rows->items[0].offset >> TABLE_PAGE_BITS;
        header.page_count = (vector_last(rows)->offset >> TABLE_PAGE_BITS) - header.first_page + 1;
    }
    uint64_t first_row = WORDS_IN(header) + header.page_count + 2;
    uint64_t word_count = first_row + rows->count +
                          builder->rules.keys.count * WORDS_IN(struct rule) +
                          builder->general_rules.keys.count * WORDS_IN(struct general_rule);
    if (builder->rules.keys.count > 1 << ROW_RULE_BITS || word_count > MAX_TABLE_WORDS)
        return error_new(USP_ERROR_LIMIT, "its unwind table would be too large");
    header.first_rule = first_row + rows->count;
    header.word_count = word_count;
    size_t size = word_count * sizeof(uint32_t);
    TRY_ALLOC(*table = calloc(1, size));
    (*table)->header = header;

    uint32_t *words = (uint32_t *)*table;
    size_t row = 0;
    for (uint32_t page = 0; page <= header.page_count; page++) {
        words[WORDS_IN(header) + page] = first_row + row;
        for (; row < rows->count &&
               rows->items[row].offset >> TABLE_PAGE_BITS == header.first_page + page;
             row++)
            words[first_row + row] =
                rows->items[row].offset << ROW_RULE_BITS | rows->items[row].rule;
    }
    put_rules(builder, words, header.first_rule);
    return NULL;
}
