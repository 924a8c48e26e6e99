#include "symbols/dwarf/entry.h"

#include "base/address_order.h"

#define MAX_ATTRIBUTES 128

struct attribute_spec {
    uint32_t form;
    int16_t size; /* or -1 */
    uint16_t attribute;
    int64_t constant; /* DW_FORM_implicit_const */
};

static enum attribute attribute_of(uint64_t name)
{
    static const struct {
        uint16_t name, attribute;
    } known[] = {
        {DW_AT_name, AT_NAME},
        {DW_AT_linkage_name, AT_LINKAGE_NAME},
        {DW_AT_MIPS_linkage_name, AT_LINKAGE_NAME},
        {DW_AT_abstract_origin, AT_ORIGIN},
        {DW_AT_specification, AT_SPECIFICATION},
        {DW_AT_low_pc, AT_LOW_PC},
        {DW_AT_high_pc, AT_HIGH_PC},
        {DW_AT_ranges, AT_RANGES},
        {DW_AT_call_file, AT_CALL_FILE},
        {DW_AT_call_line, AT_CALL_LINE},
        {DW_AT_stmt_list, AT_STMT_LIST},
        {DW_AT_comp_dir, AT_COMP_DIR},
        {DW_AT_str_offsets_base, AT_STR_OFFSETS_BASE},
        {DW_AT_addr_base, AT_ADDR_BASE},
        {DW_AT_GNU_addr_base, AT_ADDR_BASE},
        {DW_AT_rnglists_base, AT_RNGLISTS_BASE},
        {DW_AT_GNU_ranges_base, AT_GNU_RANGES_BASE},
        {DW_AT_dwo_name, AT_DWO_NAME},
        {DW_AT_GNU_dwo_name, AT_DWO_NAME},
        {DW_AT_GNU_dwo_id, AT_DWO_ID},
    };
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (known[i].name == name)
            return known[i].attribute;
    return AT_OTHER;
}

static void parse_one(struct cursor *in, const struct dwarf_format *format,
                      struct abbreviation *kind, struct attribute_spec specs[MAX_ATTRIBUTES])
{
    kind->tag = cursor_varint(in);
    kind->has_children = cursor_u8(in);
    for (uint64_t name, form; name = cursor_varint(in), form = cursor_varint(in), name || form;) {
        if (kind->count == MAX_ATTRIBUTES) {
            cursor_fail(in);
            return;
        }
        struct attribute_spec spec = {form, form_size(form, format), attribute_of(name),
                                      form == DW_FORM_implicit_const ? cursor_sleb128(in) : 0};
        kind->has_code |= spec.attribute == AT_LOW_PC || spec.attribute == AT_RANGES;
        kind->fixed_size =
            kind->fixed_size < 0 || spec.size < 0 ? -1 : kind->fixed_size + spec.size;
        specs[kind->count++] = spec;
    }
}

/* Over the whole table, which has no length of its own. */
static struct cursor find_table(struct dwarf_file *file, uint64_t offset)
{
    for (uint64_t window = FIRST_WINDOW;; window *= 4) {
        struct cursor whole = lazy_section_at(file->sections[DEBUG_ABBREV], offset, window);
        struct cursor in = whole;
        while (cursor_varint(&in)) {
            cursor_varint(&in);
            cursor_u8(&in);
            for (uint64_t name, form;
                 name = cursor_varint(&in), form = cursor_varint(&in), name || form;)
                if (form == DW_FORM_implicit_const)
                    cursor_sleb128(&in);
        }
        if (!dwarf_file_spend(file, in.position))
            cursor_fail(&whole);
        if (!in.failed || whole.size < window)
            return whole;
    }
}

struct usp_error *abbreviations_read(struct dwarf_file *file, uint64_t offset,
                                     const struct dwarf_format *format,
                                     const struct abbreviations **table)
{
    *table = map_get_pointer(&file->abbreviations, offset);
    if (*table && !memcmp(&(*table)->format, format, sizeof(*format)))
        return NULL;
    *table = NULL;
    AUTO_VECTOR(struct abbreviation) kinds = {0};
    struct cursor in = find_table(file, offset);
    for (uint64_t code; (code = cursor_varint(&in));) {
        struct attribute_spec specs[MAX_ATTRIBUTES];
        struct abbreviation kind = {code};
        parse_one(&in, format, &kind, specs);
        TRY_ALLOC((kind.specs = arena_copy(&file->storage, specs, kind.count * sizeof(*specs))) &&
                  vector_push(&kinds, kind));
    }
    if (!kinds.count)
        return NULL;
    size_t size = kinds.count * sizeof(*kinds.items);
    struct abbreviations *made = arena_alloc(&file->storage, sizeof(*made) + size);
    TRY_ALLOC(made && sort_by_address(&kinds) &&
              map_put_pointer(&file->abbreviations, offset, made));
    made->format = *format;
    made->count = kinds.count;
    memcpy(made->items, kinds.items, size);
    *table = made;
    return NULL;
}

const struct abbreviation *entry_begin(struct cursor *in, const struct abbreviations *table)
{
    uint64_t code = cursor_varint(in);
    if (!code)
        return NULL;
    if (LIKELY(code <= table->count && table->items[code - 1].code == code))
        return &table->items[code - 1];
    size_t after = count_up_to(table, code);
    if (after && table->items[after - 1].code == code)
        return &table->items[after - 1];
    cursor_fail(in);
    return NULL;
}

void entry_read(struct cursor *in, const struct abbreviations *table,
                const struct abbreviation *kind, struct entry *entry)
{
    entry->present = 0;
    for (const struct attribute_spec *spec = kind->specs; spec < kind->specs + kind->count;
         spec++) {
        entry->present |= 1U << spec->attribute;
        entry->values[spec->attribute] = spec->form == DW_FORM_implicit_const
                                             ? (struct dwarf_value){spec->form, {spec->constant}}
                                             : read_value(in, spec->form, &table->format);
    }
}

void entry_skip(struct cursor *in, const struct abbreviations *table,
                const struct abbreviation *kind)
{
    if (kind->fixed_size >= 0) {
        cursor_take(in, kind->fixed_size);
        return;
    }
    for (const struct attribute_spec *spec = kind->specs; spec < kind->specs + kind->count;
         spec++) {
        if (spec->size >= 0)
            cursor_take(in, spec->size);
        else
            read_value(in, spec->form, &table->format);
    }
}
