#include "symbols/dwarf/form.h"

uint64_t read_initial_length(struct cursor *in, struct dwarf_format *format)
{
    uint64_t length = cursor_u32(in);
    format->offset_size = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? cursor_u64(in) : length;
}

int form_size(uint32_t form, const struct dwarf_format *format)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return format->address_size;
    case DW_FORM_ref_addr:
        return format->version <= 2 ? format->address_size : format->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return format->offset_size;
    default:
        return -1;
    }
}

struct dwarf_value read_value(struct cursor *in, uint32_t form, const struct dwarf_format *format)
{
    struct dwarf_value value = {form == DW_FORM_indirect ? cursor_varint(in) : form};
    int size = form_size(value.form, format);
    if (size > 0 && size <= 8) {
        value.number = cursor_sized(in, size);
        return value;
    }
    switch (value.form) {
    case DW_FORM_string:
        value.text = cursor_string(in);
        break;
    case DW_FORM_sdata:
        value.number = cursor_sleb128(in);
        break;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = cursor_varint(in);
        break;
    case DW_FORM_block1:
        cursor_take(in, cursor_u8(in));
        break;
    case DW_FORM_block2:
        cursor_take(in, cursor_u16(in));
        break;
    case DW_FORM_block4:
        cursor_take(in, cursor_u32(in));
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_take(in, cursor_varint(in));
        break;
    default:
        cursor_take(in, size < 0 ? UINT64_MAX : (uint64_t)size);
    }
    return value;
}
