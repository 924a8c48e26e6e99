#include "pack/codec/split.h"

#include <stdlib.h>

#include "pack/codec/layout.h"

#define INDEX_BITS 17
#define POSITION_BITS 16
#define TURN_BITS 13
#define MIN_COPY_WORDS 4

struct splitter {
    const uint8_t *block, *item;
    bool big_endian;
    struct column columns[MAX_COLUMNS];
    /* Guesses that are checked before use, and no part of the format. */
    uint8_t turn_of[1 << TURN_BITS];          /* in model.recent */
    uint16_t index_of[1 << INDEX_BITS];       /* in model.known */
    uint32_t position_of[1 << POSITION_BITS]; /* in the block */
    struct model model;
};

struct splitter *splitter_new(void)
{
    struct splitter *splitter = aligned_alloc(CACHE_LINE, sizeof(*splitter));
    if (splitter)
        memset(splitter->columns, 0, sizeof(splitter->columns));
    return splitter;
}

void splitter_free(struct splitter *splitter)
{
    for (size_t i = 0; splitter && i < MAX_COLUMNS; i++)
        column_free(&splitter->columns[i]);
    free(splitter);
}

static struct column *columns_of(struct splitter *splitter, unsigned lane)
{
    return &splitter->columns[BLOCK_LANES + lane * LANE_COLUMNS];
}

static uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static void put_number(struct column *columns, uint64_t number)
{
    struct column *digits = &columns[COLUMN_DIGITS];
    for (; number >= 0x80; number >>= 7) {
        column_put_byte(digits, number | 0x80);
        digits += digits < &columns[LANE_COLUMNS - 1];
    }
    column_put_byte(digits, number);
}

static unsigned put_new_word(struct model *model, struct column *columns, struct guesses guesses,
                             uint64_t word, uint64_t old)
{
    unsigned region = region_of(word), code = CODE_NEAR_REGION + region;
    uint64_t best = zigzag(word - model->regions[region]);
    for (unsigned base = 0; base < BASES; base++) {
        uint64_t number = zigzag(word - model_base(model, guesses, old, base));
        code = number < best ? CODE_NEAR_BASE + base : code;
        best = MIN(number, best);
    }
    put_number(columns, best);
    model_learn_new(model, word);
    return code;
}

/* Returns the code of a word that no context predicts, having written what goes with it. */
static unsigned put_unexpected_word(struct splitter *splitter, unsigned lane,
                                    struct guesses guesses, uint64_t word, uint64_t old)
{
    struct model *model = &splitter->model;
    struct column *columns = columns_of(splitter, lane);
    uint8_t turn = splitter->turn_of[hash_bits(word, TURN_BITS)];
    /* Elsewhere whole sequences recur, and zstd finds them if a word's code stays the same. */
    if (model->recent[turn] == word && lane_holds_memory(lane)) {
        column_put_byte(&columns[COLUMN_RECENT], model->recent_count - 1 - turn);
        return CODE_RECENT;
    }
    uint16_t *index = &splitter->index_of[hash_bits(word, INDEX_BITS)];
    if (model->known[*index] == word) {
        column_put_byte(&columns[COLUMN_INDEX_LOW], *index);
        column_put_byte(&columns[COLUMN_INDEX_HIGH], *index >> 8);
        return CODE_KNOWN;
    }
    *index = model->known_count;
    return put_new_word(model, columns, guesses, word, old);
}

/* `old` is the word that stood in this one's place before. */
static void put_word(struct splitter *splitter, unsigned lane, uint64_t word, uint64_t old)
{
    struct model *model = &splitter->model;
    struct guesses guesses = model_guess(model, lane);
    /* The tables outgrow the cache, but this word tells where the next will look. */
    __builtin_prefetch(model_at_place(model, lane, model_place_after(model, word)));
    __builtin_prefetch(model_followers(model, lane, word));
    __builtin_prefetch(&splitter->index_of[hash_bits(word, INDEX_BITS)]);
    unsigned at_place = rank_of(guesses.at_place, word);
    unsigned follower = rank_of(guesses.followers, word), code;
    if (word == model->ip && word)
        code = CODE_IP;
    else if (at_place < RANKS && (at_place == 0 || follower != 0))
        code = CODE_AT_PLACE + at_place;
    else if (follower < RANKS)
        code = CODE_FOLLOWER + follower;
    else
        code = put_unexpected_word(splitter, lane, guesses, word, old);
    column_put_byte(&columns_of(splitter, lane)[COLUMN_CODES], code);
    splitter->turn_of[hash_bits(word, TURN_BITS)] = model->recent_count;
    model_learn(model, guesses, word);
}

static uint64_t put_lone_word(struct splitter *splitter, unsigned lane, uint64_t word)
{
    uint64_t old = model_start_lone_word(&splitter->model, lane);
    if (word == old)
        column_put_byte(&columns_of(splitter, lane)[COLUMN_CODES], CODE_SAME);
    else
        put_word(splitter, lane, word, old);
    return splitter->model.last[lane] = word;
}

static size_t equal_words(const uint8_t *a, const uint8_t *b, size_t limit)
{
    size_t count = 0;
    while (count < limit && !memcmp(a + count * WORD, b + count * WORD, WORD))
        count++;
    return count;
}

static size_t put_run(struct column *columns, size_t length)
{
    column_put_byte(&columns[COLUMN_CODES], MIN(CODE_SAME + length - 1, CODE_LONG_SAME));
    if (length > CODE_LONG_SAME)
        column_put_varint(&columns[COLUMN_COUNTS], length - 1 - CODE_LONG_SAME);
    return length;
}

/* How many of the words at `data` stand `distance` bytes before it too, in earlier items. */
static size_t copy_length(const struct splitter *splitter, const uint8_t *data, size_t distance,
                          size_t limit)
{
    size_t within_item = data - splitter->item;
    if (distance < within_item || distance > (size_t)(data - splitter->block))
        return 0;
    return equal_words(data, data - distance, MIN(limit, (distance - within_item) / WORD));
}

static uint32_t *position_slot(struct splitter *splitter, const uint8_t *data)
{
    return &splitter->position_of[hash_bits(load64(data, false), POSITION_BITS)];
}

static size_t put_copy(struct splitter *splitter, unsigned lane, const uint8_t *data, size_t limit)
{
    struct model *model = &splitter->model;
    size_t distance = model->distance, length = copy_length(splitter, data, distance, limit);
    if (length < limit) {
        size_t other = data - splitter->block - *position_slot(splitter, data);
        size_t other_length = copy_length(splitter, data, other, limit);
        if (other_length >= length + MIN_COPY_WORDS) {
            length = other_length;
            distance = other;
        }
    }
    if (length < MIN_COPY_WORDS)
        return 0;
    struct column *columns = columns_of(splitter, lane);
    column_put_byte(&columns[COLUMN_CODES], CODE_COPY);
    column_put_varint(&columns[COLUMN_COUNTS], limit - length);
    column_put_varint(&columns[COLUMN_BYTES], zigzag(distance - model->distance));
    model->distance = distance;
    return length;
}

/* Stale words are what perf's ring held a lap before, so the block most likely has them too. */
static void put_array(struct splitter *splitter, unsigned lane, const uint8_t *data, size_t count,
                      uint64_t address, bool is_stale)
{
    uint8_t *memory = model_start_array(&splitter->model, lane, address);
    for (size_t i = 0; i < count;) {
        const uint8_t *at = data + i * WORD;
        size_t length = equal_words(at, memory + i * WORD, count - i);
        size_t copied =
            is_stale && length < count - i ? put_copy(splitter, lane, at, count - i) : 0;
        if (copied || length) {
            length = copied ? copied : put_run(columns_of(splitter, lane), length);
            model_skip(&splitter->model, at + length * WORD, length, splitter->big_endian);
            i += length;
            continue;
        }
        put_word(splitter, lane, load64(at, splitter->big_endian),
                 load64(memory + i * WORD, splitter->big_endian));
        *position_slot(splitter, at) = at - splitter->block;
        i++;
    }
    memcpy(memory, data, count * WORD);
}

static size_t put_count(struct splitter *splitter, unsigned lane, const uint8_t *data)
{
    uint64_t count = load64(data, splitter->big_endian);
    column_put_varint(&columns_of(splitter, lane)[COLUMN_COUNTS], count);
    return count;
}

static void put_delta(struct splitter *splitter, unsigned lane, uint64_t value)
{
    put_number(columns_of(splitter, lane), zigzag(value - splitter->model.last[lane]));
    splitter->model.last[lane] = value;
}

static size_t put_bytes(struct splitter *splitter, unsigned lane, const uint8_t *data, size_t size)
{
    struct column *bytes = &columns_of(splitter, lane)[COLUMN_BYTES];
    column_put_varint(bytes, size);
    column_put(bytes, data, size);
    return size;
}

static size_t put_mapping(struct splitter *splitter, unsigned lane, const uint8_t *data,
                          size_t slack)
{
    put_delta(splitter, lane, load64(data, splitter->big_endian));
    if (slack >= WORD)
        splitter->model.last[lane] += load64(data + WORD, splitter->big_endian);
    return WORD + put_bytes(splitter, lane, data + WORD, slack);
}

static size_t put_raw(struct splitter *splitter, unsigned lane, const uint8_t *data)
{
    /* The fields inside are aligned to the end of the size, not to the record. */
    size_t size = load32(data, splitter->big_endian);
    data += 4;
    struct column *columns = columns_of(splitter, lane);
    column_put_varint(&columns[COLUMN_COUNTS], size);
    put_array(splitter, lane, data, size / WORD, 0, false);
    column_put(&columns[COLUMN_BYTES], data + size / WORD * WORD, size % WORD);
    return 4 + size;
}

static size_t put_branches(struct splitter *splitter, struct field field, const uint8_t *data)
{
    struct model *model = &splitter->model;
    size_t count = put_count(splitter, field.lane, data);
    const uint8_t *at = data + WORD;
    put_array(splitter, field.lane + 1, at, field.a, 0, false);
    at += field.a * WORD;
    /* The newest branch comes first, so each target lies shortly before the last source. */
    uint64_t from = model->ip;
    for (size_t i = 0; i < count; i++, at += BRANCH_WORDS * WORD) {
        uint64_t to = load64(at + WORD, splitter->big_endian);
        model->previous = from;
        put_word(splitter, field.lane, to, from);
        from = load64(at, splitter->big_endian);
        put_word(splitter, field.lane, from, to);
        put_word(splitter, field.lane + 1, load64(at + 2 * WORD, splitter->big_endian), 0);
    }
    put_array(splitter, field.lane + 1, at, count * field.b, field.a * WORD, false);
    return at - data + count * field.b * WORD;
}

static size_t put_registers(struct splitter *splitter, struct field field, const uint8_t *data)
{
    if (!put_count(splitter, field.lane, data))
        return WORD;
    put_array(splitter, field.lane, data + WORD, field.a, 0, false);
    if (field.b < field.a)
        splitter->model.stack_pointer = load64(data + WORD + field.b * WORD, splitter->big_endian);
    return WORD + field.a * WORD;
}

static size_t put_stack(struct splitter *splitter, unsigned lane, const uint8_t *data)
{
    struct column *sizes = &columns_of(splitter, lane)[COLUMN_BYTES];
    size_t size = load64(data, splitter->big_endian);
    column_put_varint(sizes, size / WORD);
    if (!size)
        return WORD;
    uint64_t used = load64(data + WORD + size, splitter->big_endian);
    uint64_t stack_pointer = splitter->model.stack_pointer, *top = &splitter->model.last[lane];
    column_put_byte(sizes, used < size);
    /* A short copy stopped at the top of the stack, which does not move. */
    if (used < size) {
        column_put_varint(sizes, zigzag(stack_pointer + used - *top));
        *top = stack_pointer + used;
    }
    size_t live = used / WORD;
    put_array(splitter, lane, data + WORD, live, stack_pointer, false);
    put_array(splitter, lane + 1, data + WORD + live * WORD, size / WORD - live, 0, true);
    return size + 2 * WORD;
}

/* Returns the field's size. */
static size_t put_field(struct splitter *splitter, struct field field, const uint8_t *data,
                        size_t slack)
{
    struct model *model = &splitter->model;
    bool big_endian = splitter->big_endian;
    switch (field.method) {
    case METHOD_HEADER:
        column_put_varint(&columns_of(splitter, field.lane)[COLUMN_COUNTS],
                          load16(data + 4, big_endian));
        return RECORD_HEADER_SIZE;
    case METHOD_DELTA32:
        put_delta(splitter, field.lane, load32(data, big_endian));
        return 4;
    case METHOD_DELTA64:
        put_delta(splitter, field.lane, load64(data, big_endian));
        *position_slot(splitter, data) = data - splitter->block;
        return WORD;
    case METHOD_MAPPING:
        return put_mapping(splitter, field.lane, data, slack);
    case METHOD_THREAD: {
        uint32_t pid = load32(data, big_endian), tid = load32(data + 4, big_endian);
        model->thread = put_lone_word(splitter, field.lane, (uint64_t)(tid - pid) << 32 | tid);
        return WORD;
    }
    case METHOD_IP:
        model_set_ip(model, put_lone_word(splitter, field.lane, load64(data, big_endian)));
        return WORD;
    case METHOD_WORDS:
        put_array(splitter, field.lane, data, field.a, 0, false);
        return field.a * WORD;
    case METHOD_LIST: {
        size_t count = field.a + field.b * put_count(splitter, field.lane, data);
        put_array(splitter, field.lane, data + WORD, count, -(uint64_t)count * WORD, false);
        return WORD + count * WORD;
    }
    case METHOD_RAW:
        return put_raw(splitter, field.lane, data);
    case METHOD_BRANCHES:
        return put_branches(splitter, field, data);
    case METHOD_REGISTERS:
        return put_registers(splitter, field, data);
    case METHOD_STACK:
        return put_stack(splitter, field.lane, data);
    default:
        return put_bytes(splitter, field.lane, data, slack);
    }
}

/* Returns the number of columns. */
static size_t put_contents(struct splitter *splitter, const struct plan *plan)
{
    struct column *contents = &splitter->columns[BLOCK_CONTENTS];
    const struct shape *shapes = (const struct shape *)plan->shapes.data;
    size_t shape_count = plan->shapes.size / sizeof(*shapes), count = MAX_COLUMNS;
    column_put_byte(contents, plan->big_endian);
    column_put_varint(contents, shape_count);
    for (size_t i = 0; i < shape_count; i++) {
        column_put_byte(contents, shapes[i].field_count);
        column_put(contents, shapes[i].fields, shapes[i].field_count * sizeof(struct field));
    }
    while (count > 1 && !splitter->columns[count - 1].size)
        count--;
    column_put_varint(contents, count - 1);
    for (size_t i = 1; i < count; i++)
        column_put_varint(contents, splitter->columns[i].size);
    return count;
}

const struct column *split_block(struct splitter *splitter, const uint8_t *block,
                                 const struct plan *plan, size_t *count)
{
    if (plan->shapes.failed || plan->items.failed)
        return NULL;
    splitter->block = block;
    splitter->big_endian = plan->big_endian;
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        splitter->columns[i].size = 0;
    memset(splitter->turn_of, 0, sizeof(splitter->turn_of));
    memset(splitter->index_of, 0, sizeof(splitter->index_of));
    memset(splitter->position_of, 0, sizeof(splitter->position_of));
    memset(&splitter->model, 0, sizeof(splitter->model));

    const struct item *items = (const struct item *)plan->items.data;
    for (size_t i = 0; i < plan->items.size / sizeof(*items); i++) {
        const struct shape *shape = (const struct shape *)plan->shapes.data + items[i].shape;
        splitter->item = block;
        column_put_varint(&splitter->columns[BLOCK_ITEMS], items[i].shape);
        for (unsigned k = 0; k < shape->field_count; k++)
            block += put_field(splitter, shape->fields[k], block, items[i].slack);
    }
    *count = put_contents(splitter, plan);
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        if (splitter->columns[i].failed)
            return NULL;
    return splitter->columns;
}
