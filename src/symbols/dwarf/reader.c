#include "symbols/dwarf/reader.h"

#include "symbols/demangle.h"
#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/related.h"
#include "symbols/dwarf/scopes.h"

/* What is known of a unit that an address fell in. */
struct unit_tables {
    const struct unit *unit; /* that has the scopes' entries; NULL once they all have names */
    struct line_table lines;
    struct scope_table scopes;
};

struct dwarf_reader {
    struct dwarf_file *file;
    struct related_files related;
    span_list listed, unlisted; /* the units' code, by whether .debug_aranges has the unit */
    struct map listed_units;
    bool has_sought_unlisted;
    struct map tables; /* by the unit's offset */
    size_t tables_memory;
    struct intern_table texts;
    struct map demangled; /* by the address of a symbol's text */
    struct buffer scratch;
};

static struct usp_error *read_address_ranges(struct dwarf_reader *reader)
{
    struct lazy_section *section = reader->file->sections[DEBUG_ARANGES];
    for (uint64_t start = 0, end; (end = dwarf_table_end(section, start)); start = end) {
        struct cursor in = lazy_section_at(section, start, end - start);
        struct dwarf_format format;
        read_initial_length(&in, &format);
        cursor_u16(&in);
        uint64_t unit = cursor_sized(&in, format.offset_size);
        unsigned size = cursor_u8(&in);
        if (cursor_u8(&in) || (size != 4 && size != 8))
            continue;
        cursor_take(&in, -in.position & (2 * size - 1));
        TRY_ALLOC(map_put(&reader->listed_units, unit, true));
        while (cursor_left(&in)) {
            uint64_t address = cursor_sized(&in, size);
            TRY(spans_add(&reader->listed, address, address + cursor_sized(&in, size), unit));
        }
    }
    return spans_sort(&reader->listed);
}

/* Clang writes no .debug_aranges, and one binary may come from several compilers. */
static struct usp_error *read_unlisted_units(struct dwarf_reader *reader)
{
    struct lazy_section *info = reader->file->sections[DEBUG_INFO];
    reader->has_sought_unlisted = true;
    for (uint64_t start = 0, end; (end = dwarf_table_end(info, start)); start = end) {
        const struct unit *unit = NULL;
        if (!map_get(&reader->listed_units, start))
            TRY(unit_open(reader->file, (struct unit_place){start}, NULL, &unit));
        if (unit)
            TRY(unit_add_ranges(unit, &unit->root, start, &reader->unlisted));
    }
    return spans_sort(&reader->unlisted);
}

struct usp_error *dwarf_reader_new(struct elf_file *elf, struct binary_set *binaries,
                                   uint32_t binary, struct dwarf_reader **reader)
{
    *reader = NULL;
    AUTO(dwarf_reader) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    made->related = (struct related_files){binaries, binary};
    TRY(dwarf_file_open(elf, false, &made->file));
    if (!made->file)
        return NULL;
    TRY(related_open_supplement(&made->related, made->file));
    TRY(read_address_ranges(made));
    *reader = TAKE(made);
    return NULL;
}

static void unit_tables_free(struct unit_tables *tables)
{
    line_table_free(&tables->lines);
    scope_table_free(&tables->scopes);
    free(tables);
}
DEFINE_AUTO(unit_tables, unit_tables_free)

void dwarf_reader_free(struct dwarf_reader *reader)
{
    if (!reader)
        return;
    map_each(entry, &reader->tables)
        unit_tables_free(entry->pointer);
    map_free(&reader->tables);
    map_free(&reader->listed_units);
    map_free(&reader->demangled);
    vector_free(&reader->listed);
    vector_free(&reader->unlisted);
    intern_free(&reader->texts);
    buffer_free(&reader->scratch);
    related_files_free(&reader->related);
    dwarf_file_free(reader->file);
    free(reader);
}

size_t dwarf_reader_memory(const struct dwarf_reader *reader)
{
    if (!reader)
        return 0;
    return dwarf_file_memory(reader->file) + dwarf_file_memory(reader->related.package) +
           reader->tables_memory + reader->texts.storage.total;
}

/* Lets a .dwo file be closed: a program may have more of them than we have descriptors. */
static struct usp_error *copy_all_names(struct dwarf_reader *reader, struct unit_tables *tables)
{
    const struct unit *unit = TAKE(tables->unit);
    vector_each(scope, &tables->scopes.scopes) {
        const char *name;
        TRY(unit_function_name(unit, scope->entry, &name));
        TRY_ALLOC(!name || (scope->name = intern_copy(&reader->texts, name)));
    }
    return NULL;
}

static struct usp_error *read_tables(struct dwarf_reader *reader, uint64_t offset,
                                     struct unit_tables *tables)
{
    const struct unit *unit, *split;
    AUTO(dwarf_file) *split_file = NULL;
    TRY(unit_open(reader->file, (struct unit_place){offset}, NULL, &unit));
    if (!unit)
        return NULL;
    TRY(line_table_read(&tables->lines, unit));
    TRY(related_open_split(&reader->related, unit, &split_file, &split));
    tables->unit = split ?: unit;
    TRY(scope_table_read(&tables->scopes, tables->unit));
    reader->tables_memory +=
        line_table_memory(&tables->lines) + scope_table_memory(&tables->scopes);
    return split_file ? copy_all_names(reader, tables) : NULL;
}

/* `*tables` is NULL if no unit has the address. */
static struct usp_error *find_tables(struct dwarf_reader *reader, uint64_t address,
                                     struct unit_tables **tables)
{
    const struct span *span = spans_find(&reader->listed, address);
    if (!span && !reader->has_sought_unlisted)
        TRY(read_unlisted_units(reader));
    span = span ?: spans_find(&reader->unlisted, address);
    *tables = span ? map_get_pointer(&reader->tables, span->number) : NULL;
    if (*tables || !span)
        return NULL;
    AUTO(unit_tables) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    TRY(read_tables(reader, span->number, made));
    TRY_ALLOC(map_put_pointer(&reader->tables, span->number, made));
    *tables = TAKE(made);
    return NULL;
}

static struct usp_error *name_scope(struct dwarf_reader *reader, const struct unit_tables *tables,
                                    struct scope *scope, const char **name)
{
    if (!scope->name && tables->unit)
        TRY(unit_function_name(tables->unit, scope->entry, &scope->name));
    if (!scope->name)
        return NULL;
    struct map_entry *known = map_insert(&reader->demangled, (uintptr_t)scope->name, NULL);
    TRY_ALLOC(known);
    if (!known->pointer)
        known->pointer =
            (void *)intern_copy(&reader->texts, demangle(scope->name, &reader->scratch));
    TRY_ALLOC((*name = known->pointer) && !reader->scratch.failed);
    return NULL;
}

struct usp_error *dwarf_reader_find(struct dwarf_reader *reader, uint64_t address,
                                    bool names_outermost, struct source_position *positions,
                                    uint32_t *count)
{
    uint32_t capacity = *count, file = UINT32_MAX, line = 0;
    struct unit_tables *tables;
    *count = 0;
    TRY(find_tables(reader, address, &tables));
    if (!tables)
        return NULL;
    uint32_t next = scope_table_find(&tables->scopes, address);
    if (!line_table_find(&tables->lines, address, &file, &line) && next == NO_SCOPE)
        return NULL;
    do {
        struct scope *scope = next == NO_SCOPE ? NULL : &tables->scopes.scopes.items[next];
        struct source_position position = {.line = line};
        next = scope ? scope->caller : NO_SCOPE;
        TRY(line_table_path(&tables->lines, file, &reader->texts, &position.file));
        if (scope && (next != NO_SCOPE || names_outermost))
            TRY(name_scope(reader, tables, scope, &position.function));
        if (scope) {
            file = scope->call_file;
            line = scope->call_line;
        }
        /* An inlined function whose name is in a missing file would pass for its caller. */
        if (next == NO_SCOPE || (position.function && *count + 1 < capacity))
            positions[(*count)++] = position;
    } while (next != NO_SCOPE);
    return NULL;
}
