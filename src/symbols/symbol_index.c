#include "symbols/symbol_index.h"

#include "base/address_order.h"
#include "base/text.h"

/* How many symbols back to look for one that encloses those after it. */
#define MAX_ENCLOSED 64
#define MAX_ALIASES 4096

struct indexed_symbol {
    uint64_t address;
    uint32_t size;
    uint32_t table : 2, number : 30;
};

struct usp_error *symbol_index_add(struct symbol_index *index, const struct elf_file *file,
                                   uint32_t type, bool *added)
{
    struct elf_symbols *table = NULL;
    if (file && index->table_count < MAX_SYMBOL_TABLES)
        TRY(elf_symbols_open(file, type, &table));
    if (!table)
        return NULL;
    index->tables[index->table_count++] = table;
    for (uint32_t i = 0, count = elf_symbols_count(table); i < count; i++) {
        struct elf_symbol symbol;
        if (!elf_symbols_get(table, i, &symbol))
            continue;
        TRY_ALLOC(vector_push(&index->symbols,
                              (struct indexed_symbol){symbol.address, MIN(symbol.size, UINT32_MAX),
                                                      index->table_count - 1, i}));
        *added = true;
    }
    return NULL;
}

struct usp_error *symbol_index_sort(struct symbol_index *index)
{
    TRY_ALLOC(sort_by_address(&index->symbols));
    /* A label inside a function is no function. */
    uint64_t covered_from = 0, covered_to = 0;
    size_t kept = 0;
    vector_each(symbol, &index->symbols) {
        if (!symbol->size && symbol->address > covered_from && symbol->address < covered_to)
            continue;
        if (symbol->size) {
            covered_from = symbol->address;
            covered_to = MAX(covered_to, symbol->address + symbol->size);
        }
        index->symbols.items[kept++] = *symbol;
    }
    index->symbols.count = kept;
    return NULL;
}

void symbol_index_free(struct symbol_index *index)
{
    while (index->table_count)
        elf_symbols_free(index->tables[--index->table_count]);
    vector_free(&index->symbols);
    buffer_free(&index->chosen_name);
}

size_t symbol_index_memory(const struct symbol_index *index)
{
    size_t total = index->symbols.count * sizeof(*index->symbols.items);
    for (unsigned i = 0; i < index->table_count; i++)
        total += elf_symbols_memory(index->tables[i]);
    return total;
}

uint64_t name_obscurity(const char *name)
{
    bool is_mangled = starts_with(name, "_Z") || starts_with(name, "_R");
    uint64_t underscores = is_mangled ? 0 : strspn(name, "_");
    bool is_internal = starts_with(name, "__GI_") || strstr(name, ".localalias");
    return (uint64_t)is_internal << 40 | MIN(underscores, 3) << 32 | strlen(name);
}

static uint64_t obscurity(const struct elf_symbol *symbol, uint8_t wanted_type)
{
    uint64_t rank = symbol->type != wanted_type;
    rank = rank << 1 | (symbol->binding == STB_LOCAL);
    rank = rank << 1 | symbol->is_old_version;
    return rank << 48 | name_obscurity(symbol->name);
}

/* Chooses among the symbols that start where number `last` does and reach `address`. */
static bool choose_alias(struct symbol_index *index, size_t last, uint64_t address,
                         uint8_t wanted_type, struct symbol_match *match)
{
    const struct indexed_symbol *items = index->symbols.items;
    uint64_t best = UINT64_MAX;
    for (size_t i = last + 1;
         i-- && items[i].address == items[last].address && last - i < MAX_ALIASES;) {
        struct elf_symbol symbol;
        struct elf_symbols *table = index->tables[items[i].table];
        if (!elf_symbols_get(table, items[i].number, &symbol) || !symbol.size != match->is_unsized)
            continue;
        uint64_t end = symbol.size ? symbol.address + symbol.size : symbol.section_end;
        elf_symbols_get_name(table, items[i].number, &symbol);
        uint64_t rank = obscurity(&symbol, wanted_type);
        /* "$x" and the like only mark where code or data begins. */
        if (address >= end || !symbol.name[0] || (symbol.name[0] == '$' && !symbol.size) ||
            rank > best || (rank == best && strcmp(symbol.name, match->name) >= 0))
            continue;
        best = rank;
        index->chosen_name.size = 0;
        buffer_put_text(&index->chosen_name, symbol.name);
        match->name = buffer_text(&index->chosen_name);
        match->end = end;
        match->is_dynamic = symbol.is_dynamic;
    }
    return best != UINT64_MAX;
}

static bool find(struct symbol_index *index, uint64_t address, uint8_t wanted_type,
                 struct symbol_match *match)
{
    const struct indexed_symbol *items = index->symbols.items;
    size_t after = count_up_to(&index->symbols, address), chosen = after;
    if (!after)
        return false;
    *match =
        (struct symbol_match){.start = items[after - 1].address, .name = "", .is_unsized = true};
    for (size_t i = after, passed = 0; i-- && passed < MAX_ENCLOSED && after - i < MAX_ALIASES;) {
        if (items[i].size && address - items[i].address < items[i].size) {
            match->is_unsized = false;
            chosen = i + 1;
            break;
        }
        if (items[i].size && items[i].address == items[after - 1].address)
            chosen = 0; /* the nearest symbol is known to end before the address */
        match->start = MAX(match->start, items[i].address + items[i].size);
        passed += i && items[i - 1].address != items[i].address;
    }
    if (!chosen)
        return false;
    while (chosen < after && items[chosen].address == items[chosen - 1].address)
        chosen++;
    if (!choose_alias(index, chosen - 1, address, wanted_type, match))
        return false;
    if (after < index->symbols.count)
        match->end = MIN(match->end, items[after].address);
    return true;
}

bool symbol_index_find(struct symbol_index *index, uint64_t address, struct symbol_match *match)
{
    return find(index, address, STT_FUNC, match);
}

bool symbol_index_find_ifunc(struct symbol_index *index, uint64_t resolver,
                             struct symbol_match *match)
{
    return find(index, resolver, STT_GNU_IFUNC, match) && match->start == resolver;
}
