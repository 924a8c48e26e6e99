/* The encodings of DWARF's values. */
#pragma once

#include <dwarf.h>

#include "base/cursor.h"

/* What a unit's header says about the sizes of its values. */
struct dwarf_format {
    uint16_t version;
    uint8_t address_size, offset_size;
};

struct dwarf_value {
    uint32_t form;
    union {
        uint64_t number;  /* 0 for a block */
        const char *text; /* DW_FORM_string */
    };
};

/* A number of 1, 2, 3, 4 or 8 bytes. */
static inline uint64_t cursor_sized(struct cursor *in, unsigned size)
{
    if (size == 3) {
        uint32_t first = cursor_u16(in), last = cursor_u8(in);
        return in->big_endian ? first << 8 | last : last << 16 | first;
    }
    return size == 8   ? cursor_u64(in)
           : size == 4 ? cursor_u32(in)
           : size == 2 ? cursor_u16(in)
                       : cursor_u8(in);
}

/* The length that starts a unit or table, which also tells the size of its offsets. */
uint64_t read_initial_length(struct cursor *in, struct dwarf_format *format);
/* The bytes that a value takes, or -1 if that varies or the form is not known. */
int form_size(uint32_t form, const struct dwarf_format *format);
/* An unknown form fails the cursor. */
struct dwarf_value read_value(struct cursor *in, uint32_t form, const struct dwarf_format *format);
