#include "symbols/function_namer.h"

#include "symbols/function_table.h"

static void free_table(void *table)
{
    function_table_free(table);
}

static size_t table_memory(const void *table)
{
    return function_table_memory(table);
}

void function_namer_init(struct function_namer *namer, struct binary_set *binaries,
                         struct kernel_names *kernel, struct symbol_sink sink)
{
    *namer = (struct function_namer){binaries, kernel, {free_table, table_memory}, {sink}};
}

void function_namer_free(struct function_namer *namer)
{
    code_cache_free(&namer->cache);
    sent_symbols_free(&namer->sent);
}

static struct usp_error *open_table(struct function_namer *namer, const struct binary_info *binary,
                                    bool with_names, struct function_table **table)
{
    struct open_code *code;
    TRY(code_cache_get(&namer->cache, binary, &code));
    *table = code->reader;
    if (*table)
        return NULL;
    TRY(code_files_open(namer->binaries, binary->id, with_names, &code->files));
    TRY(function_table_new(&code->files, with_names, table));
    code->reader = *table;
    return NULL;
}

struct usp_error *function_namer_name(struct function_namer *namer,
                                      const struct binary_info *binary, const char *withheld,
                                      const uint64_t *offsets, size_t count)
{
    struct function_table *table = NULL;
    const char *provenance = withheld;
    if (binary->kind == BINARY_FILE || binary->kind == BINARY_VDSO) {
        TRY(open_table(namer, binary, !withheld, &table));
        provenance = withheld ?: function_table_provenance(table);
    } else if (withheld) {
        count = 0;
    } else {
        TRY(kernel_names_prepare(namer->kernel, binary));
        provenance = kernel_names_provenance(namer->kernel);
    }
    TRY(send_provenance(&namer->sent, binary->id, provenance));
    struct function_symbol function = {.binary = binary->id};
    for (size_t i = 0; i < count; i++) {
        if (offsets[i] - function.start < function.size && table && function.name)
            continue;
        TRY(table ? function_table_find(table, offsets[i], &function)
                  : kernel_names_find(namer->kernel, offsets[i], &function));
        if (function.size)
            TRY(send_function(&namer->sent, &function));
    }
    return NULL;
}
