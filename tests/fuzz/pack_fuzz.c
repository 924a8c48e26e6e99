/*
 * Any bytes must come back from a block as they went in. It calls the layer below the packer,
 * whose threads and allocations would take most of the time.
 */
#include "../support/pack_memory.h"
#include "pack/codec/block.h"
#include "pack/codec/scanner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct block_encoder encoder;
    static struct block_decoder decoder;
    static struct plan plan;
    static struct column packed, original;
    if (!size)
        return 0;
    struct scanner *scanner = scanner_new();
    EXPECT(scanner);
    scanner_start_block(scanner, &plan);
    for (size_t done = 0; done < size;)
        done += scanner_scan(scanner, (struct bytes){data + done, size - done}, true);
    scanner_free(scanner);

    struct block_source source = {.original = {data, size}, .plan = &plan, .level = 1};
    struct block_header header;
    EXPECT(block_encode(&encoder, &source, &packed));
    EXPECT(block_header_load(packed.data, &header));
    EXPECT(block_decode(&decoder, &header, packed.data + BLOCK_HEADER_SIZE, &original) == PACK_OK);
    EXPECT(original.size == size && is_prefix(column_bytes(&original), source.original));
    return 0;
}
