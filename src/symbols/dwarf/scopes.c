#include "symbols/dwarf/scopes.h"

#define MAX_NESTING 2048

/* `*scope` is the one around the entry, and becomes the one around its children. */
static struct usp_error *add_scope(struct scope_table *table, const struct unit *unit,
                                   uint64_t offset, bool is_inlined, const struct entry *entry,
                                   uint32_t *scope)
{
    uint32_t number = table->scopes.count, first = table->ranges.count;
    if (is_inlined && *scope == NO_SCOPE)
        return NULL; /* its function was discarded */
    TRY(unit_add_ranges(unit, entry, number, &table->ranges));
    if (!is_inlined && table->ranges.count == first) {
        *scope = NO_SCOPE;
        return NULL;
    }
    for (size_t i = first; i < table->ranges.count && !is_inlined; i++)
        TRY_ALLOC(vector_push(&table->functions, table->ranges.items[i]));
    TRY_ALLOC(
        vector_push(&table->scopes, (struct scope){offset, is_inlined ? *scope : NO_SCOPE,
                                                   entry_number(entry, AT_CALL_FILE, NO_SCOPE),
                                                   entry_number(entry, AT_CALL_LINE, 0), first,
                                                   table->ranges.count}));
    *scope = number;
    return NULL;
}

static struct usp_error *walk(struct scope_table *table, const struct unit *unit, struct cursor *in)
{
    uint32_t around[MAX_NESTING] = {NO_SCOPE};
    for (unsigned depth = 0; cursor_left(in) && depth < MAX_NESTING - 1;) {
        uint64_t offset = unit->first_entry + in->position;
        const struct abbreviation *kind = entry_begin(in, unit->abbreviations);
        uint32_t scope = around[depth];
        if (!kind) {
            if (scope != NO_SCOPE)
                table->scopes.items[scope].ranges_end = table->ranges.count;
            depth -= depth > 0;
            continue;
        }
        bool is_inlined = kind->tag == DW_TAG_inlined_subroutine;
        if (is_inlined || (kind->tag == DW_TAG_subprogram && kind->has_code)) {
            struct entry entry;
            entry_read(in, unit->abbreviations, kind, &entry);
            TRY(add_scope(table, unit, offset, is_inlined, &entry, &scope));
        } else {
            entry_skip(in, unit->abbreviations, kind);
        }
        if (kind->has_children)
            around[++depth] = scope;
    }
    return NULL;
}

struct usp_error *scope_table_read(struct scope_table *table, const struct unit *unit)
{
    uint64_t size = unit->end - unit->first_entry;
    if (!dwarf_file_spend(unit->file, size))
        return NULL;
    struct cursor in = lazy_section_at(unit->file->sections[DEBUG_INFO], unit->first_entry, size);
    TRY(walk(table, unit, &in));
    return spans_sort(&table->functions);
}

void scope_table_free(struct scope_table *table)
{
    vector_free(&table->scopes);
    vector_free(&table->ranges);
    vector_free(&table->functions);
}

size_t scope_table_memory(const struct scope_table *table)
{
    return table->scopes.count * sizeof(struct scope) +
           (table->ranges.count + table->functions.count) * sizeof(struct span);
}

uint32_t scope_table_find(const struct scope_table *table, uint64_t address)
{
    const struct span *found = spans_find(&table->functions, address);
    if (!found)
        return NO_SCOPE;
    const struct scope *function = &table->scopes.items[found->number];
    for (uint32_t i = function->ranges_end; i-- > function->first_range;) {
        const struct span *range = &table->ranges.items[i];
        if (address - range->start < range->end - range->start)
            return range->number;
    }
    return found->number;
}
