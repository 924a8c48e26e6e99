/* Reads the bytes as a pack, and also as a block's columns, which checksums would keep it from. */
#include "../support/pack_memory.h"
#include "pack/codec/join.h"

#define BLOCK_SIZE (1 << 17)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t block[BLOCK_SIZE];
    static struct joiner *joiner;
    if (!joiner)
        joiner = joiner_new();
    EXPECT(joiner);
    struct bytes input = {data, size};
    AUTO_COLUMN original = {0};
    if (!join_block(joiner, input, block, sizeof(block)))
        unpack_in_memory(input, true, &original);
    return 0;
}
