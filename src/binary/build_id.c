#include "binary/build_id.h"

#include <elf.h>

#define PERF_PADDED_SIZE 20

struct build_id_text build_id_format(const struct build_id *id)
{
    static const char digits[] = "0123456789abcdef";
    struct build_id_text hex = {0};
    for (size_t i = 0; i < id->size && i < BUILD_ID_MAX_SIZE; i++) {
        hex.text[2 * i] = digits[id->bytes[i] >> 4];
        hex.text[2 * i + 1] = digits[id->bytes[i] & 15];
    }
    return hex;
}

bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
    if (a->size > b->size)
        return build_id_matches(b, a);
    if (!a->size || (a->size != b->size && b->size != PERF_PADDED_SIZE))
        return false;
    for (size_t i = 0; i < b->size; i++)
        if (b->bytes[i] != (i < a->size ? a->bytes[i] : 0))
            return false;
    return true;
}

static void skip_padding(struct cursor *notes, uint64_t alignment)
{
    cursor_take(notes, -notes->position & (alignment == 8 ? 7 : 3));
}

bool build_id_from_notes(struct cursor *notes, uint64_t alignment, struct build_id *id)
{
    while (cursor_left(notes)) {
        uint32_t name_size = cursor_u32(notes);
        uint32_t size = cursor_u32(notes);
        uint32_t type = cursor_u32(notes);
        const uint8_t *name = cursor_take(notes, name_size);
        skip_padding(notes, alignment);
        const uint8_t *bytes = cursor_take(notes, size);
        if (notes->failed)
            return false;
        if (type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
            !memcmp(name, ELF_NOTE_GNU, name_size) && size && size <= BUILD_ID_MAX_SIZE) {
            *id = (struct build_id){.size = size};
            memcpy(id->bytes, bytes, size);
            return true;
        }
        skip_padding(notes, alignment);
    }
    return false;
}
