#include "symbols/dwarf/unit.h"

#include "base/text.h"

#define MAX_HEADER_SIZE 48
#define MAX_ENTRY_SIZE (16 << 20)
#define MAX_RANGE_SIZE 32
/* A call refers to an abstract function, which refers to a declaration, and seldom more. */
#define MAX_REFERENCES 8

/* Gives the offset of the abbreviations. */
static uint64_t read_header(struct cursor *in, struct unit *unit)
{
    struct dwarf_format *format = &unit->format;
    read_initial_length(in, format);
    format->version = cursor_u16(in);
    uint8_t type = format->version >= 5 ? cursor_u8(in) : DW_UT_compile;
    if (format->version >= 5)
        format->address_size = cursor_u8(in);
    uint64_t abbreviations = cursor_sized(in, format->offset_size);
    if (format->version < 5)
        format->address_size = cursor_u8(in);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->dwo_id = cursor_u64(in);
    if (format->version < 2 || format->version > 5 || type == DW_UT_type ||
        type == DW_UT_split_type || (format->address_size != 4 && format->address_size != 8))
        cursor_fail(in);
    unit->first_entry = unit->start + in->position;
    return abbreviations;
}

static bool read_entry_at(const struct unit *unit, uint64_t offset, struct entry *entry)
{
    if (offset < unit->first_entry || offset >= unit->end)
        return false;
    for (uint64_t window = FIRST_WINDOW; window <= MAX_ENTRY_SIZE; window *= 16) {
        struct cursor in = lazy_section_at(unit->file->sections[DEBUG_INFO], offset,
                                           MIN(window, unit->end - offset));
        const struct abbreviation *kind = entry_begin(&in, unit->abbreviations);
        if (!kind)
            return false;
        entry_read(&in, unit->abbreviations, kind, entry);
        if (!in.failed)
            return true;
    }
    return false;
}

static uint64_t read_indexed(struct lazy_section *section, uint64_t base, uint64_t index,
                             unsigned size, uint64_t fallback)
{
    struct cursor in = lazy_section_at(section, base + index * size, size);
    uint64_t value = cursor_sized(&in, size);
    return in.failed ? fallback : value;
}

static uint64_t indexed_address(const struct unit *unit, uint64_t index)
{
    const struct unit *linked = unit->skeleton ?: unit;
    return read_indexed(linked->file->sections[DEBUG_ADDR], linked->addr_base, index,
                        unit->format.address_size, 0);
}

/* False if the value is no address. */
static bool read_address(const struct unit *unit, const struct dwarf_value *value,
                         uint64_t *address)
{
    uint32_t form = value ? value->form : 0;
    if (form == DW_FORM_addr)
        *address = value->number;
    else if (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
             (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4))
        *address = indexed_address(unit, value->number);
    else
        return false;
    return true;
}

static void set_bases(struct unit *unit, struct unit_place place)
{
    const struct entry *root = &unit->root;
    /* A split unit's tables start right after their headers. */
    uint64_t header_size = unit->format.version < 5 ? 0 : 2 * unit->format.offset_size;
    unit->str_offsets_base =
        entry_number(root, AT_STR_OFFSETS_BASE, place.str_offsets + header_size);
    unit->rnglists_base = entry_number(root, AT_RNGLISTS_BASE, place.rnglists + header_size + 4);
    unit->rnglists_start = place.rnglists;
    unit->addr_base = entry_number(root, AT_ADDR_BASE, 0);
    unit->dwo_id = entry_number(root, AT_DWO_ID, unit->dwo_id);
    if (unit->skeleton)
        unit->base_address = unit->skeleton->base_address;
    else
        read_address(unit, entry_get(root, AT_LOW_PC), &unit->base_address);
}

struct usp_error *unit_open(struct dwarf_file *file, struct unit_place place,
                            const struct unit *skeleton, const struct unit **unit)
{
    bool is_new;
    struct map_entry *known = map_insert(&file->units, place.info, &is_new);
    TRY_ALLOC(known);
    *unit = known->pointer;
    if (!is_new)
        return NULL;
    struct lazy_section *info = file->sections[DEBUG_INFO];
    struct unit read = {file, place.info, .end = dwarf_table_end(info, place.info),
                        .skeleton = skeleton};
    struct cursor in = lazy_section_at(info, place.info, MAX_HEADER_SIZE);
    uint64_t abbreviations = place.abbrev + read_header(&in, &read);
    if (!in.failed && read.end)
        TRY(abbreviations_read(file, abbreviations, &read.format, &read.abbreviations));
    if (!read.abbreviations || !read_entry_at(&read, read.first_entry, &read.root))
        return NULL;
    set_bases(&read, place);
    TRY_ALLOC(*unit = known->pointer = arena_copy(&file->storage, &read, sizeof(read)));
    return NULL;
}

const char *unit_string(const struct unit *unit, const struct dwarf_value *value)
{
    struct lazy_section *const *sections = unit->file->sections;
    const struct dwarf_file *supplement = unit->file->supplement;
    switch (value ? value->form : 0) {
    case DW_FORM_string:
        return value->text;
    case DW_FORM_strp:
        return lazy_section_string(sections[DEBUG_STR], value->number);
    case DW_FORM_line_strp:
        return lazy_section_string(sections[DEBUG_LINE_STR], value->number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return lazy_section_string(supplement ? supplement->sections[DEBUG_STR] : NULL,
                                   value->number);
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return lazy_section_string(
            sections[DEBUG_STR], read_indexed(sections[DEBUG_STR_OFFSETS], unit->str_offsets_base,
                                              value->number, unit->format.offset_size, UINT64_MAX));
    default:
        return NULL;
    }
}

/* DWARF 2 to 4. */
static struct usp_error *add_range_pairs(const struct unit *unit, uint64_t offset, uint64_t number,
                                         span_list *spans)
{
    const struct unit *linked = unit->skeleton ?: unit;
    unsigned size = unit->format.address_size;
    if (unit->skeleton)
        offset += entry_number(&linked->root, AT_GNU_RANGES_BASE, 0);
    for (uint64_t base = unit->base_address; dwarf_file_spend(linked->file, 2 * size);
         offset += 2 * size) {
        struct cursor in = lazy_section_at(linked->file->sections[DEBUG_RANGES], offset, 2 * size);
        uint64_t start = cursor_sized(&in, size), end = cursor_sized(&in, size);
        if (!start && !end)
            break;
        if (start == (size == 4 ? UINT32_MAX : UINT64_MAX))
            base = end;
        else
            TRY(spans_add(spans, base + start, base + end, number));
    }
    return NULL;
}

static struct usp_error *add_range_list(const struct unit *unit, uint64_t offset, uint64_t number,
                                        span_list *spans)
{
    unsigned size = unit->format.address_size;
    for (uint64_t base = unit->base_address;;) {
        struct cursor in =
            lazy_section_at(unit->file->sections[DEBUG_RNGLISTS], offset, MAX_RANGE_SIZE);
        uint8_t kind = cursor_u8(&in);
        if (kind == DW_RLE_end_of_list || kind > DW_RLE_start_length)
            return NULL;
        uint64_t start = kind <= DW_RLE_startx_length ? indexed_address(unit, cursor_varint(&in))
                         : kind == DW_RLE_offset_pair ? base + cursor_varint(&in)
                                                      : cursor_sized(&in, size);
        uint64_t end = start;
        if (kind == DW_RLE_base_addressx || kind == DW_RLE_base_address)
            base = start;
        else if (kind == DW_RLE_startx_endx)
            end = indexed_address(unit, cursor_varint(&in));
        else if (kind == DW_RLE_start_end)
            end = cursor_sized(&in, size);
        else
            end = (kind == DW_RLE_offset_pair ? base : start) + cursor_varint(&in);
        if (in.failed || !dwarf_file_spend(unit->file, in.position))
            return NULL;
        TRY(spans_add(spans, start, end, number));
        offset += in.position;
    }
}

struct usp_error *unit_add_ranges(const struct unit *unit, const struct entry *entry,
                                  uint64_t number, span_list *spans)
{
    const struct dwarf_value *list = entry_get(entry, AT_RANGES);
    uint64_t offset = entry_number(entry, AT_RANGES, UINT64_MAX), start, end;
    if (list && unit->format.version < 5)
        return add_range_pairs(unit, offset, number, spans);
    if (list && list->form != DW_FORM_rnglistx)
        return add_range_list(unit, unit->rnglists_start + offset, number, spans);
    if (list) {
        offset = read_indexed(unit->file->sections[DEBUG_RNGLISTS], unit->rnglists_base, offset,
                              unit->format.offset_size, 0);
        return offset ? add_range_list(unit, unit->rnglists_base + offset, number, spans) : NULL;
    }
    if (!read_address(unit, entry_get(entry, AT_LOW_PC), &start))
        return NULL;
    if (!read_address(unit, entry_get(entry, AT_HIGH_PC), &end))
        end = start + entry_number(entry, AT_HIGH_PC, 0);
    return spans_add(spans, start, end, number);
}

/* Moves `*unit` and `*offset` to the entry that `value` refers to; `*unit` is NULL if none. */
static struct usp_error *follow(const struct dwarf_value *value, const struct unit **unit,
                                uint64_t *offset)
{
    const struct unit *from = TAKE(*unit);
    struct dwarf_file *file = from->file;
    switch (value ? value->form : 0) {
    case DW_FORM_ref1 ... DW_FORM_ref_udata:
        *unit = from;
        *offset = from->start + value->number;
        return NULL;
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        file = file->supplement;
        break;
    case DW_FORM_ref_addr:
        break;
    default:
        return NULL;
    }
    struct unit_place place = {UINT64_MAX};
    *offset = value->number;
    if (file)
        TRY(dwarf_file_find_unit(file, *offset, &place.info));
    return place.info == UINT64_MAX ? NULL : unit_open(file, place, from->skeleton, unit);
}

struct usp_error *unit_function_name(const struct unit *unit, uint64_t offset, const char **name)
{
    const char *label = NULL;
    struct entry entry;
    *name = NULL;
    for (int step = 0; step < MAX_REFERENCES && unit && read_entry_at(unit, offset, &entry);
         step++) {
        const char *symbol = unit_string(unit, entry_get(&entry, AT_LINKAGE_NAME));
        if (symbol && (starts_with(symbol, "_Z") || starts_with(symbol, "_R"))) {
            *name = symbol;
            return NULL;
        }
        /* Any other symbol is an assembler's label, such as glibc's __GI_strlen. */
        label = label ?: symbol;
        *name = *name ?: unit_string(unit, entry_get(&entry, AT_NAME));
        TRY(follow(entry_get(&entry, AT_ORIGIN) ?: entry_get(&entry, AT_SPECIFICATION), &unit,
                   &offset));
    }
    *name = *name ?: label;
    return NULL;
}
