#include "symbols/function_table.h"

#include "binary/forgive.h"
#include "binary/go_table.h"
#include "binary/mini_debug.h"
#include "symbols/demangle.h"
#include "symbols/plt.h"
#include "symbols/policy.h"
#include "unwind/cfi_ranges.h"

struct function_table {
    const struct code_files *files;
    bool with_names;
    struct elf_file *mini_debug;
    struct symbol_index symbols;
    struct plt plt;
    struct go_table *go;
    struct cfi_ranges *ranges;
    size_t ranges_memory; /* an estimate; not 0 once they have been sought */
    struct buffer provenance, demangled, name;
};

static void note_source(struct function_table *table, const char *source)
{
    buffer_printf(&table->provenance, "%s%s", table->provenance.size ? ", " : "", source);
}

static struct usp_error *load_symbols(struct function_table *table)
{
    const struct elf_file *binary = table->files->binary, *debug = table->files->debug;
    bool has_own = false, has_separate = false, has_mini = false, has_dynamic = false;
    TRY(forgive(symbol_index_add(&table->symbols, binary, SHT_SYMTAB, &has_own)));
    TRY(forgive(symbol_index_add(&table->symbols, debug, SHT_SYMTAB, &has_separate)));
    if (binary && !has_own && !has_separate) {
        TRY(forgive(mini_debug_open(binary, &table->mini_debug)));
        TRY(forgive(symbol_index_add(&table->symbols, table->mini_debug, SHT_SYMTAB, &has_mini)));
    }
    TRY(forgive(symbol_index_add(&table->symbols, binary, SHT_DYNSYM, &has_dynamic)));
    if (binary)
        TRY(forgive(go_table_open(binary, &table->go)));

    if (table->go)
        note_source(table, ".gopclntab");
    if (has_own || has_mini || (has_dynamic && !has_separate))
        note_source(table, has_own ? ".symtab" : has_mini ? ".gnu_debugdata" : ".dynsym");
    if (has_separate)
        note_source(table, "debug file");
    if (!table->provenance.size)
        buffer_printf(&table->provenance, NO_NAMES "%s",
                      table->files->absence ? usp_error_message(table->files->absence)
                                            : "stripped, and no debug file was found");
    return symbol_index_sort(&table->symbols);
}

struct usp_error *function_table_new(const struct code_files *files, bool with_names,
                                     struct function_table **table)
{
    AUTO(function_table) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    made->files = files;
    made->with_names = with_names;
    if (with_names)
        TRY(load_symbols(made));
    TRY(buffer_check(&made->provenance));
    *table = TAKE(made);
    return NULL;
}

void function_table_free(struct function_table *table)
{
    if (!table)
        return;
    if (table->ranges)
        cfi_ranges_free(table->ranges);
    go_table_free(table->go);
    plt_free(&table->plt);
    symbol_index_free(&table->symbols);
    elf_file_release(table->mini_debug);
    buffer_free(&table->provenance);
    buffer_free(&table->demangled);
    buffer_free(&table->name);
    free(table);
}

const char *function_table_provenance(struct function_table *table)
{
    return buffer_text(&table->provenance);
}

size_t function_table_memory(const struct function_table *table)
{
    if (!table)
        return 0;
    return symbol_index_memory(&table->symbols) + go_table_memory(table->go) +
           table->ranges_memory + (table->mini_debug ? elf_file_size(table->mini_debug) : 0);
}

static struct usp_error *find_range(struct function_table *table, uint64_t offset,
                                    struct function_symbol *range)
{
    const struct elf_file *binary = table->files->binary;
    if (binary && !table->ranges_memory) {
        const Elf64_Shdr *index = elf_file_section(binary, ".eh_frame_hdr");
        table->ranges_memory = 1 + (index ? 2 * MIN(index->sh_size, elf_file_size(binary)) : 0);
        TRY(forgive(cfi_ranges_read(binary, &table->ranges)));
    }
    if (!table->ranges || !cfi_ranges_find(table->ranges, offset, &range->start, &range->size))
        range->size = 0;
    return NULL;
}

/* `match->name` stays NULL if no table has the address. */
static struct usp_error *find_name(struct function_table *table, uint64_t address,
                                   struct symbol_match *match)
{
    struct go_function go;
    struct plt_entry entry = {0};
    if (table->go && go_table_find(table->go, address, &go)) {
        *match = (struct symbol_match){go.start, go.end, go.name};
        return NULL;
    }
    if (table->files->binary)
        TRY(forgive(plt_find(&table->plt, table->files->binary, &table->symbols, address, &entry)));
    if (entry.start != entry.end) {
        table->name.size = 0;
        if (entry.target)
            buffer_printf(&table->name, "%s@plt", demangle(entry.target, &table->demangled));
        *match = (struct symbol_match){entry.start, entry.end,
                                       entry.target ? buffer_text(&table->name) : ".plt"};
    } else if (symbol_index_find(&table->symbols, address, match)) {
        match->name = demangle(match->name, &table->demangled);
    } else {
        match->name = NULL;
    }
    TRY_ALLOC(!table->name.failed && !table->demangled.failed &&
              !table->symbols.chosen_name.failed);
    return NULL;
}

struct usp_error *function_table_find(struct function_table *table, uint64_t offset,
                                      struct function_symbol *function)
{
    struct symbol_match match = {0};
    uint64_t address = 0;
    function->name = NULL;
    if (table->with_names && code_files_address_of(table->files, offset, &address))
        TRY(find_name(table, address, &match));
    if (!match.name || match.is_unsized)
        TRY(find_range(table, offset, function));
    if (!match.name || address - match.start > offset)
        return NULL;
    uint64_t start = offset - (address - match.start), size = match.end - match.start;
    if (match.is_unsized) {
        /* A symbol without a size must not swallow the nameless functions after it. */
        if (function->size ? function->start > start : match.is_dynamic)
            return NULL;
        if (function->size)
            size = MIN(size, function->start + function->size - start);
    }
    function->start = start;
    function->size = MIN(size, UINT32_MAX);
    function->name = match.name;
    return NULL;
}
