/* The layouts are those of runtime/symtab.go: pcHeader, moduledata, _func and inlinedCall. */
#include "binary/go_table.h"

#include "binary/lazy_section.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define HEADER_MAX_SIZE 72
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define MAX_SCANNED_SIZE (256 << 20)
#define MAX_INLINE_TREES_SIZE (256 << 20)

/* Places in moduledata, in words. */
enum {
    MODULE_TEXT = 22,
    MODULE_FUNCDATA_1_18 = 38,
    MODULE_FUNCDATA_1_20 = 40,
};

struct go_table {
    const struct elf_file *file;
    struct lazy_section *bytes; /* from the header on */
    uint64_t address;           /* of the header */
    bool is_1_20;
    uint8_t instruction_size, word_size;
    uint32_t count;
    uint64_t text;
    uint64_t names, package_files, file_names, values, functions; /* offsets in `bytes` */
    struct lazy_section *funcdata; /* holds the inline trees; or NULL */
};

static uint32_t u32_at(struct lazy_section *section, uint64_t offset)
{
    struct cursor in = lazy_section_at(section, offset, 4);
    return cursor_u32(&in);
}

static bool parse_header(struct go_table *table, struct cursor in, uint64_t size)
{
    const struct elf_file *file = table->file;
    uint32_t magic = cursor_u32(&in);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || cursor_u16(&in))
        return false;
    table->is_1_20 = magic == MAGIC_1_20;
    table->instruction_size = cursor_u8(&in);
    table->word_size = cursor_u8(&in);
    uint64_t count = elf_file_word(file, &in);
    elf_file_word(file, &in); /* the number of files */
    table->text = elf_file_word(file, &in);
    uint64_t *parts[] = {&table->names, &table->package_files, &table->file_names, &table->values,
                         &table->functions};
    for (uint64_t i = 0, previous = 0; i < ARRAY_SIZE(parts); previous = *parts[i++]) {
        *parts[i] = elf_file_word(file, &in);
        if (*parts[i] <= previous || *parts[i] > size)
            return false;
    }
    table->count = count;
    return !in.failed && table->instruction_size && count &&
           count < MIN((size - table->functions) / 8, INT32_MAX) &&
           table->word_size == (elf_file_is_64_bit(file) ? 8 : 4);
}

/* An external linker merges the table of a PIE into other data, where it must be sought. */
static struct usp_error *find_header(struct go_table *table, const Elf64_Shdr *section,
                                     bool anywhere)
{
    AUTO(lazy_section) *bytes = NULL;
    if (table->bytes || !section)
        return NULL;
    TRY(lazy_section_open_range(table->file, section->sh_offset, section->sh_size, &bytes));
    uint64_t limit = anywhere ? MIN(section->sh_size, MAX_SCANNED_SIZE) : 1;
    for (uint64_t at = 0; at < limit; at += 8) {
        uint64_t size = section->sh_size - at;
        if (parse_header(table, lazy_section_at(bytes, at, HEADER_MAX_SIZE), size)) {
            table->address = section->sh_addr + at;
            return lazy_section_open_range(table->file, section->sh_offset + at, size,
                                           &table->bytes);
        }
    }
    return NULL;
}

/* The runtime's moduledata begins with the addresses of the header and of the names. */
static struct usp_error *find_module(struct go_table *table)
{
    const struct elf_file *file = table->file;
    AUTO(lazy_section) *data = NULL;
    TRY(lazy_section_open(
        file, elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata"), &data));
    struct cursor in = lazy_section_at(data, 0, MAX_SCANNED_SIZE);
    while (cursor_left(&in)) {
        struct cursor module = in;
        uint64_t words[MODULE_FUNCDATA_1_20 + 1], offset;
        if (elf_file_word(file, &in) != table->address)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(words); i++)
            words[i] = elf_file_word(file, &module);
        if (module.failed || words[1] != table->address + table->names)
            continue;
        table->text = table->text ?: words[MODULE_TEXT];
        uint64_t funcdata = words[table->is_1_20 ? MODULE_FUNCDATA_1_20 : MODULE_FUNCDATA_1_18];
        if (!elf_file_offset_of(file, funcdata, &offset) || offset > elf_file_size(file))
            return NULL;
        return lazy_section_open_range(file, offset,
                                       MIN(elf_file_size(file) - offset, MAX_INLINE_TREES_SIZE),
                                       &table->funcdata);
    }
    return NULL;
}

struct usp_error *go_table_open(const struct elf_file *file, struct go_table **table)
{
    *table = NULL;
    AUTO(go_table) *opened = calloc(1, sizeof(*opened));
    TRY_ALLOC(opened);
    opened->file = file;
    TRY(find_header(opened, elf_file_section(file, ".gopclntab"), false));
    TRY(find_header(opened, elf_file_section(file, ".data.rel.ro.gopclntab"), false));
    if (elf_file_section(file, ".go.buildinfo"))
        TRY(find_header(opened, elf_file_section(file, ".data.rel.ro"), true));
    if (!opened->bytes)
        return NULL;
    TRY(find_module(opened));
    if (opened->text)
        *table = TAKE(opened);
    return NULL;
}

void go_table_free(struct go_table *table)
{
    if (!table)
        return;
    lazy_section_free(table->bytes);
    lazy_section_free(table->funcdata);
    free(table);
}

uint32_t go_table_count(const struct go_table *table)
{
    return table->count;
}

size_t go_table_memory(const struct go_table *table)
{
    return table ? lazy_section_memory(table->bytes) + lazy_section_memory(table->funcdata) : 0;
}

static uint64_t start_of(struct go_table *table, uint32_t index)
{
    return table->text + u32_at(table->bytes, table->functions + index * 8ULL);
}

bool go_table_function(struct go_table *table, uint32_t index, struct go_function *function)
{
    uint64_t at = table->functions + u32_at(table->bytes, table->functions + index * 8ULL + 4);
    struct cursor in = lazy_section_at(table->bytes, at, 44);
    *function = (struct go_function){start_of(table, index), start_of(table, index + 1)};
    cursor_u32(&in); /* the entry again */
    function->name = lazy_section_string(table->bytes, table->names + cursor_u32(&in));
    cursor_take(&in, 8); /* the size of the arguments, and the place of deferreturn */
    function->frame_sizes = cursor_u32(&in);
    function->files = cursor_u32(&in);
    function->lines = cursor_u32(&in);
    uint64_t table_count = cursor_u32(&in);
    function->first_file = cursor_u32(&in);
    cursor_take(&in, table->is_1_20 ? 5 : 1); /* the first line, and an ID */
    function->flags = cursor_u8(&in);
    cursor_u8(&in);
    uint8_t funcdata_count = cursor_u8(&in);
    at += in.position;
    if (table_count > PCDATA_INLINE_INDEX)
        function->inline_indexes = u32_at(table->bytes, at + 4ULL * PCDATA_INLINE_INDEX);
    function->inline_tree =
        funcdata_count > FUNCDATA_INLINE_TREE
            ? u32_at(table->bytes, at + 4 * (table_count + FUNCDATA_INLINE_TREE))
            : UINT32_MAX;
    return !in.failed && index < table->count && function->name && function->start < function->end;
}

bool go_table_find(struct go_table *table, uint64_t address, struct go_function *function)
{
    uint32_t low = 0, high = table->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && go_table_function(table, low - 1, function) && address >= function->start &&
           address < function->end;
}

struct go_values go_values_start(struct go_table *table, const struct go_function *function,
                                 uint32_t which)
{
    return (struct go_values){.end = function->start,
                              .value = -1,
                              .table = table,
                              .position = table->values + which,
                              .limit = which ? function->end : 0};
}

bool go_values_next(struct go_values *values)
{
    if (values->end >= values->limit)
        return false;
    struct cursor in = lazy_section_at(values->table->bytes, values->position, 2 * VARINT_MAX_SIZE);
    int64_t change = cursor_zigzag(&in);
    uint64_t length = (uint64_t)(uint32_t)cursor_varint(&in) * values->table->instruction_size;
    if (in.failed || (!change && values->has_begun))
        return false;
    values->has_begun = true;
    values->position += in.position;
    values->value = (int32_t)((uint32_t)values->value + (uint32_t)change);
    values->start = values->end;
    values->end += MIN(length, values->limit - values->end);
    return true;
}

/* -1 if the table has nothing for the address. */
static int32_t value_at(struct go_table *table, const struct go_function *function, uint32_t which,
                        uint64_t address)
{
    for (struct go_values values = go_values_start(table, function, which);
         go_values_next(&values);)
        if (address < values.end)
            return values.value;
    return -1;
}

static struct source_position position_at(struct go_table *table,
                                          const struct go_function *function, uint64_t address)
{
    int32_t file = value_at(table, function, function->files, address);
    int32_t line = value_at(table, function, function->lines, address);
    if (file < 0 || line < 0)
        return (struct source_position){0};
    uint64_t entry = table->package_files + 4 * ((uint64_t)function->first_file + file);
    uint64_t name = table->file_names + u32_at(table->bytes, entry);
    return (struct source_position){.file = lazy_section_string(table->bytes, name), .line = line};
}

uint32_t go_table_positions(struct go_table *table, uint64_t address,
                            struct source_position *positions, uint32_t capacity)
{
    struct go_function function;
    if (!go_table_find(table, address, &function))
        return 0;
    uint64_t call_size = table->is_1_20 ? 16 : 20;
    for (uint32_t length = 0; length < capacity;) {
        struct source_position *position = &positions[length++];
        *position = position_at(table, &function, address);
        int32_t index = value_at(table, &function, function.inline_indexes, address);
        if (index < 0 || function.inline_tree == UINT32_MAX || !table->funcdata)
            return position->file || length > 1 ? length : 0;
        struct cursor call =
            lazy_section_at(table->funcdata, function.inline_tree + index * call_size, call_size);
        cursor_take(&call, table->is_1_20 ? 4 : 12);
        position->function = lazy_section_string(table->bytes, table->names + cursor_u32(&call));
        /* An instruction of the caller whose line is that of the call. */
        address = function.start + cursor_u32(&call);
        if (call.failed || !position->function || address >= function.end)
            break;
    }
    return 0;
}
