#include "symbols/dwarf/lines.h"

#include "base/address_order.h"

struct line_file {
    const char *name;
    uint64_t folder;
    const char *path; /* made when it is first needed */
};

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

struct line_header {
    struct dwarf_format format;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
};

/* DWARF 2 to 4, where folder 0 is the unit's and files count from 1. */
static struct usp_error *read_plain_lists(struct line_table *table, struct cursor *in)
{
    TRY_ALLOC(vector_push(&table->folders, "") && vector_resize(&table->files, 1));
    for (const char *name; *(name = cursor_string(in));)
        TRY_ALLOC(vector_push(&table->folders, name));
    for (const char *name; *(name = cursor_string(in));) {
        TRY_ALLOC(vector_push(&table->files, (struct line_file){name, cursor_varint(in)}));
        cursor_varint(in); /* its time */
        cursor_varint(in); /* its size */
    }
    return NULL;
}

static struct usp_error *read_described_list(struct line_table *table, const struct unit *unit,
                                             const struct dwarf_format *format, struct cursor *in,
                                             bool is_of_files)
{
    struct {
        uint32_t content, form;
    } fields[UINT8_MAX];
    unsigned field_count = cursor_u8(in);
    for (unsigned i = 0; i < field_count; i++) {
        fields[i].content = cursor_varint(in);
        fields[i].form = cursor_varint(in);
    }
    uint64_t count = cursor_varint(in);
    for (count = MIN(count, cursor_left(in)); count && !in->failed; count--) {
        struct line_file file = {0};
        for (unsigned i = 0; i < field_count; i++) {
            struct dwarf_value value = read_value(in, fields[i].form, format);
            if (fields[i].content == DW_LNCT_path)
                file.name = unit_string(unit, &value);
            else if (fields[i].content == DW_LNCT_directory_index)
                file.folder = value.number;
        }
        TRY_ALLOC(is_of_files ? vector_push(&table->files, file)
                              : vector_push(&table->folders, file.name ?: ""));
    }
    return NULL;
}

/* Leaves `in` at the program. */
static struct usp_error *read_header(struct line_table *table, const struct unit *unit,
                                     struct cursor *in, struct line_header *header)
{
    struct dwarf_format *format = &header->format;
    *format = unit->format;
    read_initial_length(in, format);
    format->version = cursor_u16(in);
    cursor_take(in, format->version >= 5 ? 2 : 0); /* the sizes of addresses and selectors */
    struct cursor fields = cursor_slice(in, cursor_sized(in, format->offset_size));
    header->instruction_size = cursor_u8(&fields);
    cursor_take(&fields, format->version >= 4 ? 2 : 1); /* for VLIW, and for breakpoints */
    header->line_base = (int8_t)cursor_u8(&fields);
    header->line_range = cursor_u8(&fields);
    header->opcode_base = cursor_u8(&fields);
    header->operand_counts = cursor_take(&fields, header->opcode_base - 1);
    if (fields.failed || !header->line_range || format->version < 2 || format->version > 5) {
        cursor_fail(in);
        return NULL;
    }
    if (format->version < 5)
        return read_plain_lists(table, &fields);
    TRY(read_described_list(table, unit, format, &fields, false));
    if (table->folders.count) {
        const char *first = table->folders.items[0];
        /* It repeats the unit's folder, which may be relative. */
        if (table->unit_folder && !strcmp(first, table->unit_folder))
            table->folders.items[0] = "";
    }
    return read_described_list(table, unit, format, &fields, true);
}

static struct usp_error *add_row(struct line_table *table, size_t first, struct line_row row)
{
    /* Of several rows for one address, the last describes its instruction. */
    if (table->rows.count > first && vector_last(&table->rows)->address == row.address)
        table->rows.count--;
    TRY_ALLOC(vector_push(&table->rows, row));
    return NULL;
}

static struct usp_error *end_sequence(struct line_table *table, size_t first, uint64_t end)
{
    if (table->rows.count == first)
        return NULL;
    return spans_add(&table->sequences, table->rows.items[first].address, end,
                     first | (uint64_t)(table->rows.count - first) << 32);
}

static void run_standard_opcode(struct cursor *in, const struct line_header *header, uint8_t opcode,
                                struct line_row *row)
{
    switch (opcode) {
    case DW_LNS_advance_pc:
        row->address += cursor_varint(in) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb128(in);
        break;
    case DW_LNS_set_file:
        row->file = cursor_varint(in);
        break;
    case DW_LNS_const_add_pc:
        row->address +=
            (UINT8_MAX - header->opcode_base) / header->line_range * header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(in);
        break;
    default:
        for (unsigned left = header->operand_counts[opcode - 1]; left; left--)
            cursor_varint(in);
    }
}

static struct usp_error *run_program(struct line_table *table, struct cursor *in,
                                     const struct line_header *header)
{
    static const struct line_row initial = {.file = 1, .line = 1};
    struct line_row row = initial;
    for (size_t first = 0; cursor_left(in);) {
        uint8_t opcode = cursor_u8(in);
        if (opcode >= header->opcode_base) {
            opcode -= header->opcode_base;
            row.address += opcode / header->line_range * header->instruction_size;
            row.line += header->line_base + opcode % header->line_range;
            TRY(add_row(table, first, row));
        } else if (opcode == DW_LNS_copy) {
            TRY(add_row(table, first, row));
        } else if (opcode) {
            run_standard_opcode(in, header, opcode, &row);
        } else {
            struct cursor extended = cursor_slice(in, cursor_varint(in));
            opcode = cursor_u8(&extended);
            if (opcode == DW_LNE_set_address)
                row.address = cursor_sized(&extended, cursor_left(&extended));
            if (opcode != DW_LNE_end_sequence)
                continue;
            TRY(end_sequence(table, first, row.address));
            first = table->rows.count;
            row = initial;
        }
    }
    return spans_sort(&table->sequences);
}

struct usp_error *line_table_read(struct line_table *table, const struct unit *unit)
{
    struct lazy_section *section = unit->file->sections[DEBUG_LINE];
    uint64_t offset = entry_number(&unit->root, AT_STMT_LIST, UINT64_MAX);
    uint64_t end = dwarf_table_end(section, offset);
    if (!end || !dwarf_file_spend(unit->file, end - offset))
        return NULL;
    table->unit_folder = unit_string(unit, entry_get(&unit->root, AT_COMP_DIR));
    struct cursor in = lazy_section_at(section, offset, end - offset);
    struct line_header header;
    TRY(read_header(table, unit, &in, &header));
    return in.failed ? NULL : run_program(table, &in, &header);
}

void line_table_free(struct line_table *table)
{
    vector_free(&table->folders);
    vector_free(&table->files);
    vector_free(&table->rows);
    vector_free(&table->sequences);
}

size_t line_table_memory(const struct line_table *table)
{
    return table->rows.count * sizeof(struct line_row) +
           table->files.count * sizeof(struct line_file) +
           table->sequences.count * sizeof(struct span);
}

bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
                     uint32_t *line)
{
    const struct span *sequence = spans_find(&table->sequences, address);
    if (!sequence)
        return false;
    const struct line_row *rows = table->rows.items + (uint32_t)sequence->number;
    size_t after = count_items_up_to(rows, sequence->number >> 32, sizeof(*rows), address);
    if (!after)
        return false;
    *file = rows[after - 1].file;
    *line = rows[after - 1].line;
    return true;
}

/* An absolute part replaces what came before it. */
static void append_part(struct buffer *path, const char *part)
{
    while (part[0] == '.' && (part[1] == '/' || !part[1]))
        part += 1 + strspn(part + 1, "/");
    if (part[0] == '/')
        path->size = 0;
    else if (part[0] && path->size && path->data[path->size - 1] != '/')
        buffer_put_u8(path, '/');
    buffer_put_text(path, part);
}

struct usp_error *line_table_path(struct line_table *table, uint32_t file,
                                  struct intern_table *texts, const char **path)
{
    struct line_file *entry = file < table->files.count ? &table->files.items[file] : NULL;
    if (entry && entry->name && !entry->path) {
        CLEANUP(buffer_free) struct buffer whole = {0};
        append_part(&whole, table->unit_folder ?: "");
        if (entry->folder < table->folders.count)
            append_part(&whole, table->folders.items[entry->folder]);
        append_part(&whole, entry->name);
        TRY_ALLOC((entry->path = intern_copy(texts, buffer_text(&whole))) && !whole.failed);
    }
    *path = entry ? entry->path : NULL;
    return NULL;
}
