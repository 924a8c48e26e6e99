#include "symbols/source_namer.h"

#include "binary/forgive.h"
#include "binary/go_table.h"
#include "symbols/dwarf/reader.h"
#include "symbols/function_table.h"
#include "symbols/plt.h"

#define MAX_INLINE_DEPTH 256

struct source_tables {
    struct go_table *go;
    struct dwarf_reader *dwarf;
    struct function_table *downloaded;
    bool has_symbols;
};

static void free_tables(void *reader)
{
    struct source_tables *tables = reader;
    go_table_free(tables->go);
    dwarf_reader_free(tables->dwarf);
    function_table_free(tables->downloaded);
    free(tables);
}

static size_t tables_memory(const void *reader)
{
    const struct source_tables *tables = reader;
    return go_table_memory(tables->go) + dwarf_reader_memory(tables->dwarf) +
           function_table_memory(tables->downloaded);
}

void source_namer_init(struct source_namer *namer, struct binary_set *binaries,
                       struct symbol_sink sink)
{
    *namer = (struct source_namer){binaries, {free_tables, tables_memory}, {sink}};
}

void source_namer_free(struct source_namer *namer)
{
    code_cache_free(&namer->cache);
    sent_symbols_free(&namer->sent);
}

/* The file that has the section, or NULL. */
static struct elf_file *holder_of(const struct code_files *files, const char *section)
{
    if (files->binary && elf_file_section(files->binary, section))
        return files->binary;
    return files->debug && elf_file_section(files->debug, section) ? files->debug : NULL;
}

static struct usp_error *download(struct source_namer *namer, struct open_code *code)
{
    struct source_tables *tables = code->reader;
    struct elf_file *debug = NULL;
    TRY(binary_set_fetch_debug(namer->binaries, &code->info->build_id, &debug));
    if (!debug)
        return NULL;
    code_files_set_debug(&code->files, debug);
    TRY(function_table_new(&code->files, true, &tables->downloaded));
    return send_provenance(&namer->sent, code->info->id, "debuginfod");
}

static struct usp_error *open_tables(struct source_namer *namer, struct open_code *code,
                                     const struct code_files *image)
{
    struct code_files *files = &code->files;
    struct source_tables *tables = code->reader = calloc(1, sizeof(*tables));
    TRY_ALLOC(tables);
    if (image)
        *files = (struct code_files){NULL, elf_file_retain(image->debug), image->address_delta};
    else
        TRY(code_files_open(namer->binaries, code->info->id, true, files));
    if (files->binary)
        TRY(forgive(go_table_open(files->binary, &tables->go)));
    if (!image && !tables->go && !holder_of(files, ".debug_info"))
        TRY(download(namer, code));
    tables->has_symbols = holder_of(files, ".symtab");
    struct elf_file *holder = holder_of(files, ".debug_info");
    return holder ? dwarf_reader_new(holder, namer->binaries, code->info->id, &tables->dwarf)
                  : NULL;
}

static struct usp_error *name_offset(struct source_namer *namer, const struct open_code *code,
                                     uint64_t offset)
{
    const struct source_tables *tables = code->reader;
    struct function_symbol function = {.binary = code->info->id};
    if (tables->downloaded)
        TRY(function_table_find(tables->downloaded, offset, &function));
    if (function.name)
        TRY(send_function(&namer->sent, &function));

    struct source_position positions[MAX_INLINE_DEPTH];
    struct source_chain chain = {code->info->id, offset, 0, positions};
    uint64_t address;
    /* Looking for an address that no unit has would mean reading them all. */
    if (!code_files_address_of(&code->files, offset, &address) ||
        plt_section_at(code->files.binary ?: code->files.debug, address))
        return NULL;
    if (tables->go)
        chain.length = go_table_positions(tables->go, address, positions, MAX_INLINE_DEPTH);
    if (!chain.length && tables->dwarf) {
        chain.length = MAX_INLINE_DEPTH;
        TRY(dwarf_reader_find(tables->dwarf, address, !tables->has_symbols, positions,
                              &chain.length));
    }
    return chain.length ? namer->sent.sink.chain(namer->sent.sink.context, &chain) : NULL;
}

struct usp_error *source_namer_name(struct source_namer *namer, const struct binary_info *binary,
                                    const struct code_files *image, const uint64_t *offsets,
                                    size_t count)
{
    struct open_code *code;
    TRY(code_cache_get(&namer->cache, binary, &code));
    if (!code->reader)
        TRY(open_tables(namer, code, image));
    const struct source_tables *tables = code->reader;
    for (size_t i = 0; i < count && (tables->go || tables->dwarf || tables->downloaded); i++)
        TRY(name_offset(namer, code, offsets[i]));
    return NULL;
}
