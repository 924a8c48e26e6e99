/*
 * Seeded trials of the codec on standard input; aborts at the first that fails.
 * Usage: pack_trials mutate|random|columns COUNT, or pack_trials cut|flip STRIDE.
 * It must build from the codec alone.
 */
#include <unistd.h>

#include "pack/codec/frame.h"
#include "pack/codec/integers.h"
#include "pack/codec/join.h"
#include "pack/codec/scanner.h"
#include "pack/codec/split.h"
#include "support/pack_memory.h"

static const struct packer_options small_blocks = {1, 2, PACK_MIN_BLOCK_SIZE};

static uint64_t below(uint64_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return limit ? nrand48(state) % limit : 0;
}

/* Favours what a parser trips on: small and huge counts in aligned places, and shifts. */
static void mutate(struct column *data)
{
    static const uint64_t counts[] = {0, 1, 7, 8, 9, 64, 0xffff, 0x10000, 1ULL << 61, UINT64_MAX};
    if (data->size < 2 * WORD)
        return;
    size_t at = below(below(4) ? data->size - WORD : MIN(data->size - WORD, 400));
    size_t length = below(MIN(data->size - at, 300));
    switch (below(6)) {
    case 0:
        data->data[at] ^= 1 << below(8);
        break;
    case 1:
        data->data[at] = below(256);
        break;
    case 2:
        memmove(data->data + at, data->data + below(data->size - length), length);
        break;
    case 3:
        data->size -= length;
        memmove(data->data + at, data->data + at + length, data->size - at);
        break;
    default:
        store64(data->data + at / WORD * WORD, counts[below(ARRAY_SIZE(counts))], below(4) == 0);
    }
}

static struct column mutated(struct bytes input, unsigned most)
{
    struct column copy = {0};
    column_put(&copy, input.data, below(4) ? input.size : below(input.size + 1));
    for (unsigned left = 1 + below(most); left; left--)
        mutate(&copy);
    return copy;
}

static void round_trip_somehow(struct bytes input)
{
    struct packer_options options = {1, 1 + below(3), input.size / (1 + below(3)) + below(99)};
    size_t step = 1 + below(input.size + 1);
    bool flushes = below(4) == 0 && step > input.size / 4;
    expect_round_trip(input, options, step, flushes);
}

static void try_mutation(struct bytes input)
{
    AUTO_COLUMN copy = mutated(input, 20);
    round_trip_somehow(column_bytes(&copy));
}

/* Noise alone, or records of noise behind the input, so that every shape meets it. */
static void try_random(struct bytes input)
{
    AUTO_COLUMN data = {0};
    bool has_records = below(4);
    if (has_records)
        column_put(&data, input.data, input.size);
    for (unsigned left = below(60); left; left--) {
        uint8_t header[RECORD_HEADER_SIZE] = {below(2) ? 9 : below(90)};
        size_t size = below(400), sparseness = 1 + below(30);
        store16(header + 6, sizeof(header) + size, false);
        column_put(&data, header, has_records ? sizeof(header) : 0);
        while (size--)
            column_put_byte(&data, below(sparseness) ? 0 : below(256));
    }
    round_trip_somehow(column_bytes(&data));
}

static struct column columns_of(struct bytes input)
{
    struct scanner *scanner = scanner_new();
    struct splitter *splitter = splitter_new();
    struct plan plan = {0};
    struct column joined = {0};
    size_t count;
    EXPECT(scanner && splitter);
    scanner_start_block(scanner, &plan);
    EXPECT(scanner_scan(scanner, input, true) == input.size);
    const struct column *columns = split_block(splitter, input.data, &plan, &count);
    EXPECT(columns);
    for (size_t i = 0; i < count; i++)
        column_put(&joined, columns[i].data, columns[i].size);
    column_free(&plan.shapes);
    column_free(&plan.items);
    splitter_free(splitter);
    scanner_free(scanner);
    return joined;
}

/* What a forged pack, with right checksums, could hand to the decoder. */
static void try_columns(struct bytes input, unsigned count)
{
    AUTO_COLUMN columns = columns_of(input);
    struct joiner *joiner = joiner_new();
    uint8_t *block = malloc(input.size);
    unsigned refused = 0;
    EXPECT(joiner && block && columns.data);
    for (unsigned i = 0; i < count; i++) {
        uint8_t *byte = &columns.data[below(below(2) ? columns.size : MIN(columns.size, 1500))];
        uint8_t before = *byte;
        *byte = below(256);
        refused += !join_block(joiner, column_bytes(&columns), block, input.size);
        *byte = before;
    }
    EXPECT(refused > count / 4);
    EXPECT(join_block(joiner, column_bytes(&columns), block, input.size));
    EXPECT(!memcmp(block, input.data, input.size));
    joiner_free(joiner);
    free(block);
}

/* The block that holds a byte of the pack. The headers at both ends hold nothing. */
static struct block_header block_at(const struct column *pack, size_t position)
{
    struct block_header header = {0};
    for (size_t at = PACK_HEADER_SIZE; at <= position;
         at += BLOCK_HEADER_SIZE + header.payload_size)
        EXPECT(block_header_load(pack->data + at, &header));
    return header;
}

static void try_cuts(struct bytes input, unsigned stride)
{
    AUTO_COLUMN pack = pack_in_memory(input, small_blocks, input.size, false);
    for (size_t size = 0; size < pack.size; size += stride) {
        AUTO_COLUMN output = {0};
        EXPECT(unpack_in_memory((struct bytes){pack.data, size}, false, &output) == PACK_CUT);
        EXPECT(output.size == block_at(&pack, size).original_offset);
        EXPECT(is_prefix(column_bytes(&output), input));
    }
}

/* Each flip must be noticed, and must cost its own block and no other. */
static void try_flips(struct bytes input, unsigned stride)
{
    AUTO_COLUMN pack = pack_in_memory(input, small_blocks, input.size, false);
    for (size_t bit = 0; bit < 8 * pack.size; bit += stride) {
        struct block_header lost = block_at(&pack, bit / 8);
        size_t start = lost.original_offset, end = start + lost.original_size;
        AUTO_COLUMN output = {0};
        pack.data[bit / 8] ^= 1 << bit % 8;
        EXPECT(unpack_in_memory(column_bytes(&pack), true, &output) == PACK_DAMAGED);
        pack.data[bit / 8] ^= 1 << bit % 8;
        EXPECT(output.data && output.size == input.size - lost.original_size);
        EXPECT(!memcmp(output.data, input.data, start));
        EXPECT(!memcmp(output.data + start, input.data + end, input.size - end));
    }
}

int main(int argc, char **argv)
{
    AUTO_COLUMN contents = {0};
    uint8_t piece[4096];
    for (ssize_t size; (size = read(STDIN_FILENO, piece, sizeof(piece))) > 0;)
        column_put(&contents, piece, size);
    EXPECT(argc == 3 && contents.data && contents.size);
    struct bytes input = column_bytes(&contents);
    unsigned count = strtoul(argv[2], NULL, 10);
    if (!strcmp(argv[1], "columns"))
        try_columns(input, count);
    else if (!strcmp(argv[1], "cut"))
        try_cuts(input, count);
    else if (!strcmp(argv[1], "flip"))
        try_flips(input, count);
    else
        while (count--)
            (strcmp(argv[1], "random") ? try_mutation : try_random)(input);
    puts("passed");
    return 0;
}
