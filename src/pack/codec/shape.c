#include "pack/codec/shape.h"

#include "pack/codec/integers.h"

#define TOO_LARGE UINT32_MAX

/* The size of a field that starts with a count, given at least a word of it. */
static uint64_t counted_size(const struct field *field, const uint8_t *data, size_t left,
                             bool big_endian)
{
    uint64_t count = load64(data, big_endian);
    if (count > UINT16_MAX)
        return TOO_LARGE;
    switch (field->method) {
    case METHOD_LIST:
        return WORD * (1 + field->a + count * field->b);
    case METHOD_BRANCHES:
        return WORD * (1 + field->a + count * (BRANCH_WORDS + field->b));
    case METHOD_REGISTERS:
        return WORD * (1 + (count ? field->a : 0));
    default:
        if (!count)
            return WORD;
        if (count % WORD || count + 2 * WORD > left ||
            load64(data + WORD + count, big_endian) > count)
            return TOO_LARGE;
        return count + 2 * WORD;
    }
}

/* Slack is left out. */
static uint64_t field_size(const struct field *field, const uint8_t *data, size_t left,
                           bool big_endian)
{
    switch (field->method) {
    case METHOD_BYTES:
        return 0;
    case METHOD_DELTA32:
        return 4;
    case METHOD_WORDS:
        return WORD * field->a;
    case METHOD_RAW:
        return left < 4 ? TOO_LARGE : 4 + (uint64_t)load32(data, big_endian);
    case METHOD_LIST:
    case METHOD_BRANCHES:
    case METHOD_REGISTERS:
    case METHOD_STACK:
        return left < WORD ? TOO_LARGE : counted_size(field, data, left, big_endian);
    default:
        return WORD;
    }
}

/* Every shape made here has one field with slack, and only fields of fixed size after it. */
bool shape_fits(const struct shape *shape, struct bytes record, bool big_endian, uint32_t *slack)
{
    for (unsigned i = 0; i < shape->field_count; i++) {
        uint64_t size = field_size(&shape->fields[i], record.data, record.size, big_endian);
        if (size > record.size)
            return false;
        record.data += size;
        record.size -= size;
    }
    *slack = record.size;
    return true;
}
