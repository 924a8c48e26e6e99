#include "pack/codec/join.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "pack/codec/model.h"

struct joiner {
    uint8_t *block, *item, *at, *end;
    bool big_endian, failed;
    size_t shape_count;
    struct shape shapes[MAX_SHAPES];
    struct cursor columns[MAX_COLUMNS];
    struct model model;
};

struct joiner *joiner_new(void)
{
    return aligned_alloc(CACHE_LINE, sizeof(struct joiner));
}

void joiner_free(struct joiner *joiner)
{
    free(joiner);
}

static struct cursor *columns_of(struct joiner *joiner, unsigned lane)
{
    return &joiner->columns[BLOCK_LANES + lane * LANE_COLUMNS];
}

static bool insist(struct joiner *joiner, bool condition)
{
    joiner->failed |= !condition;
    return !joiner->failed;
}

/* The next `size` bytes of the block, or NULL. */
static uint8_t *claim(struct joiner *joiner, uint64_t size)
{
    if (!insist(joiner, size <= (size_t)(joiner->end - joiner->at)))
        return NULL;
    joiner->at += size;
    return joiner->at - size;
}

static uint64_t emit_word(struct joiner *joiner, uint64_t word)
{
    uint8_t *to = claim(joiner, WORD);
    if (to)
        store64(to, word, joiner->big_endian);
    return word;
}

static void emit_half(struct joiner *joiner, uint32_t half)
{
    uint8_t *to = claim(joiner, sizeof(half));
    if (to)
        store32(to, half, joiner->big_endian);
}

static uint64_t get_difference(struct joiner *joiner, struct cursor *columns)
{
    struct cursor *digits = &columns[COLUMN_DIGITS];
    uint64_t number = 0;
    for (unsigned shift = 0; insist(joiner, shift < 64); shift += 7) {
        uint8_t digit = cursor_u8(digits);
        number |= (uint64_t)(digit & 0x7f) << shift;
        if (digit < 0x80)
            break;
        digits += digits < &columns[LANE_COLUMNS - 1];
    }
    return zigzag_decode(number);
}

static uint64_t get_coded_word(struct joiner *joiner, unsigned lane, unsigned code, uint64_t old)
{
    struct model *model = &joiner->model;
    struct cursor *columns = columns_of(joiner, lane);
    struct guesses guesses = model_guess(model, lane);
    uint64_t word = model->ip;
    if (code < CODE_IP || code >= CODE_LIMIT) {
        joiner->failed = true;
    } else if (code >= CODE_NEAR_BASE) {
        word = code >= CODE_NEAR_REGION ? model->regions[code - CODE_NEAR_REGION]
                                        : model_base(model, guesses, old, code - CODE_NEAR_BASE);
        word += get_difference(joiner, columns);
        model_learn_new(model, word);
    } else if (code >= CODE_AT_PLACE) {
        word = code >= CODE_FOLLOWER ? guesses.followers[code - CODE_FOLLOWER]
                                     : guesses.at_place[code - CODE_AT_PLACE];
    } else if (code == CODE_KNOWN) {
        unsigned low = cursor_u8(&columns[COLUMN_INDEX_LOW]);
        word = model->known[cursor_u8(&columns[COLUMN_INDEX_HIGH]) << 8 | low];
    } else if (code == CODE_RECENT) {
        uint8_t turn = model->recent_count - 1 - cursor_u8(&columns[COLUMN_RECENT]);
        word = model->recent[turn];
    }
    model_learn(model, guesses, word);
    return word;
}

static unsigned get_code(struct joiner *joiner, unsigned lane)
{
    return cursor_u8(&columns_of(joiner, lane)[COLUMN_CODES]);
}

static uint64_t get_word(struct joiner *joiner, unsigned lane, uint64_t old)
{
    return get_coded_word(joiner, lane, get_code(joiner, lane), old);
}

static uint64_t get_lone_word(struct joiner *joiner, unsigned lane)
{
    uint64_t old = model_start_lone_word(&joiner->model, lane);
    unsigned code = get_code(joiner, lane);
    if (code == CODE_SAME)
        return old;
    return joiner->model.last[lane] = get_coded_word(joiner, lane, code, old);
}

/* No count in a record reaches 2^16, so sums and products of them cannot overflow. */
static size_t get_count(struct joiner *joiner, unsigned lane, unsigned column)
{
    uint64_t count = cursor_varint(&columns_of(joiner, lane)[column]);
    return insist(joiner, count <= UINT16_MAX) ? count : 0;
}

/* Fills up to `limit` words at `to` from a run or a copy, and returns how many. */
static size_t get_stretch(struct joiner *joiner, unsigned lane, unsigned code, uint8_t *to,
                          const uint8_t *memory, size_t limit)
{
    struct model *model = &joiner->model;
    const uint8_t *from = memory;
    size_t length = code - CODE_SAME + 1;
    if (code == CODE_LONG_SAME)
        length += get_count(joiner, lane, COLUMN_COUNTS);
    if (code == CODE_COPY) {
        length = limit - get_count(joiner, lane, COLUMN_COUNTS);
        model->distance += cursor_zigzag(&columns_of(joiner, lane)[COLUMN_BYTES]);
        if (!insist(joiner, length <= limit && model->distance <= (size_t)(to - joiner->block) &&
                                model->distance >= to - joiner->item + length * WORD))
            return 0;
        from = to - model->distance;
    }
    if (!insist(joiner, length && length <= limit))
        return 0;
    memcpy(to, from, length * WORD);
    model_skip(model, to + length * WORD, length, joiner->big_endian);
    return length;
}

static void get_array(struct joiner *joiner, unsigned lane, size_t count, uint64_t address)
{
    uint8_t *data = insist(joiner, count <= MAX_ARRAY_WORDS) ? claim(joiner, count * WORD) : NULL;
    if (!data)
        return;
    uint8_t *memory = model_start_array(&joiner->model, lane, address);
    for (size_t i = 0; i < count && !joiner->failed;) {
        unsigned code = get_code(joiner, lane);
        if (code <= CODE_COPY) {
            i += get_stretch(joiner, lane, code, data + i * WORD, memory + i * WORD, count - i);
            continue;
        }
        uint64_t old = load64(memory + i * WORD, joiner->big_endian);
        store64(data + i++ * WORD, get_coded_word(joiner, lane, code, old), joiner->big_endian);
    }
    memcpy(memory, data, count * WORD);
}

static uint64_t get_delta(struct joiner *joiner, unsigned lane)
{
    return joiner->model.last[lane] += get_difference(joiner, columns_of(joiner, lane));
}

static void get_some_bytes(struct joiner *joiner, unsigned lane, uint64_t size)
{
    const uint8_t *from = cursor_take(&columns_of(joiner, lane)[COLUMN_BYTES], size);
    uint8_t *to = claim(joiner, size);
    if (insist(joiner, from != NULL) && from && to)
        memcpy(to, from, size);
}

static uint64_t get_bytes(struct joiner *joiner, unsigned lane)
{
    uint64_t size = cursor_varint(&columns_of(joiner, lane)[COLUMN_BYTES]);
    get_some_bytes(joiner, lane, size);
    return size;
}

static void get_header(struct joiner *joiner, struct field field)
{
    uint8_t *header = claim(joiner, RECORD_HEADER_SIZE);
    if (!header)
        return;
    store32(header, field.a, joiner->big_endian);
    store16(header + 4, get_count(joiner, field.lane, COLUMN_COUNTS), joiner->big_endian);
}

static void get_mapping(struct joiner *joiner, unsigned lane)
{
    emit_word(joiner, get_delta(joiner, lane));
    const uint8_t *length = joiner->at;
    if (get_bytes(joiner, lane) >= WORD && !joiner->failed)
        joiner->model.last[lane] += load64(length, joiner->big_endian);
}

static void get_thread(struct joiner *joiner, unsigned lane)
{
    uint64_t thread = joiner->model.thread = get_lone_word(joiner, lane);
    emit_half(joiner, thread - (thread >> 32));
    emit_half(joiner, thread);
}

static size_t get_stored_count(struct joiner *joiner, unsigned lane)
{
    return emit_word(joiner, get_count(joiner, lane, COLUMN_COUNTS));
}

static void get_list(struct joiner *joiner, struct field field)
{
    size_t count = field.a + field.b * get_stored_count(joiner, field.lane);
    get_array(joiner, field.lane, count, -(uint64_t)count * WORD);
}

static void get_raw(struct joiner *joiner, unsigned lane)
{
    size_t size = get_count(joiner, lane, COLUMN_COUNTS);
    emit_half(joiner, size);
    get_array(joiner, lane, size / WORD, 0);
    get_some_bytes(joiner, lane, size % WORD);
}

static void get_branches(struct joiner *joiner, struct field field)
{
    struct model *model = &joiner->model;
    size_t count = get_stored_count(joiner, field.lane);
    get_array(joiner, field.lane + 1, field.a, 0);
    uint64_t from = model->ip;
    for (size_t i = 0; i < count && !joiner->failed; i++) {
        model->previous = from;
        uint64_t to = get_word(joiner, field.lane, from);
        from = emit_word(joiner, get_word(joiner, field.lane, to));
        emit_word(joiner, to);
        emit_word(joiner, get_word(joiner, field.lane + 1, 0));
    }
    get_array(joiner, field.lane + 1, count * field.b, field.a * WORD);
}

static void get_registers(struct joiner *joiner, struct field field)
{
    if (!get_stored_count(joiner, field.lane))
        return;
    const uint8_t *registers = joiner->at;
    get_array(joiner, field.lane, field.a, 0);
    if (field.b < field.a && !joiner->failed)
        joiner->model.stack_pointer = load64(registers + field.b * WORD, joiner->big_endian);
}

static void get_stack(struct joiner *joiner, unsigned lane)
{
    struct cursor *sizes = &columns_of(joiner, lane)[COLUMN_BYTES];
    uint64_t size = emit_word(joiner, WORD * get_count(joiner, lane, COLUMN_BYTES)), used = size;
    if (!size)
        return;
    uint64_t stack_pointer = joiner->model.stack_pointer;
    if (cursor_u8(sizes))
        used = (joiner->model.last[lane] += cursor_zigzag(sizes)) - stack_pointer;
    if (!insist(joiner, used <= size))
        return;
    get_array(joiner, lane, used / WORD, stack_pointer);
    get_array(joiner, lane + 1, size / WORD - used / WORD, 0);
    emit_word(joiner, used);
}

static void get_field(struct joiner *joiner, struct field field)
{
    switch (field.method) {
    case METHOD_HEADER:
        get_header(joiner, field);
        break;
    case METHOD_DELTA32:
        emit_half(joiner, get_delta(joiner, field.lane));
        break;
    case METHOD_DELTA64:
        emit_word(joiner, get_delta(joiner, field.lane));
        break;
    case METHOD_MAPPING:
        get_mapping(joiner, field.lane);
        break;
    case METHOD_THREAD:
        get_thread(joiner, field.lane);
        break;
    case METHOD_IP:
        model_set_ip(&joiner->model, emit_word(joiner, get_lone_word(joiner, field.lane)));
        break;
    case METHOD_WORDS:
        get_array(joiner, field.lane, field.a, 0);
        break;
    case METHOD_LIST:
        get_list(joiner, field);
        break;
    case METHOD_RAW:
        get_raw(joiner, field.lane);
        break;
    case METHOD_BRANCHES:
        get_branches(joiner, field);
        break;
    case METHOD_REGISTERS:
        get_registers(joiner, field);
        break;
    case METHOD_STACK:
        get_stack(joiner, field.lane);
        break;
    default:
        get_bytes(joiner, field.lane);
    }
}

static void get_item(struct joiner *joiner)
{
    uint64_t number = cursor_varint(&joiner->columns[BLOCK_ITEMS]);
    if (!insist(joiner, number < joiner->shape_count))
        return;
    const struct shape *shape = &joiner->shapes[number];
    joiner->item = joiner->at;
    for (unsigned i = 0; i < shape->field_count; i++)
        get_field(joiner, shape->fields[i]);
    size_t size = joiner->at - joiner->item;
    if (insist(joiner, size > 0) && shape->fields[0].method == METHOD_HEADER &&
        insist(joiner, size <= UINT16_MAX))
        store16(joiner->item + 6, size, joiner->big_endian);
}

static bool read_shape(struct cursor *contents, struct shape *shape)
{
    shape->field_count = cursor_u8(contents);
    const uint8_t *fields = cursor_take(contents, shape->field_count * sizeof(struct field));
    if (!fields || !shape->field_count || shape->field_count > MAX_FIELDS)
        return false;
    memcpy(shape->fields, fields, shape->field_count * sizeof(struct field));
    for (unsigned i = 0; i < shape->field_count; i++) {
        struct field field = shape->fields[i];
        if (field.method >= METHOD_COUNT || field.lane + 1 >= MAX_LANES ||
            (i && field.method == METHOD_HEADER))
            return false;
    }
    return true;
}

static bool read_contents(struct joiner *joiner, struct cursor contents)
{
    uint8_t byte_order = cursor_u8(&contents);
    uint64_t shape_count = cursor_varint(&contents);
    if (byte_order > 1 || shape_count > MAX_SHAPES)
        return false;
    joiner->big_endian = byte_order;
    joiner->shape_count = shape_count;
    for (size_t i = 0; i < shape_count; i++)
        if (!read_shape(&contents, &joiner->shapes[i]))
            return false;
    uint64_t count = cursor_varint(&contents);
    if (count >= MAX_COLUMNS)
        return false;
    struct cursor sizes = contents;
    for (size_t i = 0; i < count; i++)
        cursor_varint(&contents);
    for (size_t i = BLOCK_ITEMS; i < MAX_COLUMNS; i++)
        joiner->columns[i] = cursor_slice(&contents, i <= count ? cursor_varint(&sizes) : 0);
    return !contents.failed && !cursor_left(&contents);
}

bool join_block(struct joiner *joiner, struct bytes columns, uint8_t *block, size_t size)
{
    if (!read_contents(joiner, cursor_over(columns.data, columns.size)))
        return false;
    memset(&joiner->model, 0, sizeof(joiner->model));
    joiner->block = joiner->at = block;
    joiner->end = block + size;
    joiner->failed = false;
    while (cursor_left(&joiner->columns[BLOCK_ITEMS]) && !joiner->failed)
        get_item(joiner);
    for (size_t i = BLOCK_ITEMS; i < MAX_COLUMNS; i++)
        insist(joiner, !joiner->columns[i].failed && !cursor_left(&joiner->columns[i]));
    return insist(joiner, joiner->at == joiner->end);
}
