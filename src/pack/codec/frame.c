#include "pack/codec/frame.h"

#include "pack/codec/integers.h"

/* libzstd holds XXH64 but does not export it. */
#define PRIME_1 0x9e3779b185ebca87ULL
#define PRIME_2 0xc2b2ae3d27d4eb4fULL
#define PRIME_3 0x165667b19e3779f9ULL
#define PRIME_4 0x85ebca77c2b2ae63ULL
#define PRIME_5 0x27d4eb2f165667c5ULL

static uint64_t rotate(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static uint64_t absorb(uint64_t state, uint64_t word)
{
    return rotate(state + word * PRIME_2, 31) * PRIME_1;
}

static uint64_t hash_stripes(const uint8_t *data, size_t count)
{
    uint64_t a = PRIME_1 + PRIME_2, b = PRIME_2, c = 0, d = -PRIME_1;
    for (; count; count--, data += 4 * WORD) {
        a = absorb(a, load64(data, false));
        b = absorb(b, load64(data + WORD, false));
        c = absorb(c, load64(data + 2 * WORD, false));
        d = absorb(d, load64(data + 3 * WORD, false));
    }
    uint64_t hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    const uint64_t states[] = {a, b, c, d};
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        hash = (hash ^ absorb(0, states[i])) * PRIME_1 + PRIME_4;
    return hash;
}

uint32_t pack_checksum(const uint8_t *data, size_t size)
{
    size_t stripes = size / (4 * WORD), at = stripes * 4 * WORD;
    uint64_t hash = (stripes ? hash_stripes(data, stripes) : PRIME_5) + size;
    for (; size - at >= WORD; at += WORD)
        hash = rotate(hash ^ absorb(0, load64(data + at, false)), 27) * PRIME_1 + PRIME_4;
    for (; size - at >= 4; at += 4)
        hash = rotate(hash ^ load32(data + at, false) * PRIME_1, 23) * PRIME_2 + PRIME_3;
    for (; at < size; at++)
        hash = rotate(hash ^ data[at] * PRIME_5, 11) * PRIME_1;
    hash = (hash ^ hash >> 33) * PRIME_2;
    hash = (hash ^ hash >> 29) * PRIME_3;
    return hash ^ hash >> 32;
}

/* Both kinds of header end with the checksum of what comes before it. */
static void seal(uint8_t *header, size_t size)
{
    store32(header + size - 4, pack_checksum(header, size - 4), false);
}

static bool is_sealed(const uint8_t *header, size_t size)
{
    return load32(header + size - 4, false) == pack_checksum(header, size - 4);
}

void pack_header_store(uint8_t to[PACK_HEADER_SIZE])
{
    static const uint8_t magic[PACK_MAGIC_SIZE] = PACK_MAGIC;
    memcpy(to, magic, sizeof(magic));
    store32(to + 8, PACK_VERSION, false);
    seal(to, PACK_HEADER_SIZE);
}

bool pack_header_load(const uint8_t from[PACK_HEADER_SIZE], uint32_t *version)
{
    if (memcmp(from, PACK_MAGIC, PACK_MAGIC_SIZE) != 0 || !is_sealed(from, PACK_HEADER_SIZE))
        return false;
    *version = load32(from + 8, false);
    return true;
}

void block_header_store(uint8_t to[BLOCK_HEADER_SIZE], const struct block_header *header)
{
    store64(to, header->original_offset, false);
    store32(to + 8, header->original_size, false);
    store32(to + 12, header->columns_size, false);
    store32(to + 16, header->payload_size, false);
    store32(to + 20, header->original_checksum, false);
    store32(to + 24, header->payload_checksum, false);
    seal(to, BLOCK_HEADER_SIZE);
}

bool block_header_load(const uint8_t from[BLOCK_HEADER_SIZE], struct block_header *header)
{
    *header = (struct block_header){
        .original_offset = load64(from, false),
        .original_size = load32(from + 8, false),
        .columns_size = load32(from + 12, false),
        .payload_size = load32(from + 16, false),
        .original_checksum = load32(from + 20, false),
        .payload_checksum = load32(from + 24, false),
    };
    return header->original_size <= PACK_MAX_BLOCK_SIZE &&
           header->columns_size <= header->original_size &&
           header->payload_size <= (header->original_size ? MAX_PAYLOAD_SIZE : 0) &&
           is_sealed(from, BLOCK_HEADER_SIZE);
}
