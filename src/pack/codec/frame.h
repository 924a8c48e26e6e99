/* The container: the pack's header, the header of each block, and their checksums. */
#pragma once

#include "pack/codec/codec.h"

#define PACK_HEADER_SIZE 16
#define BLOCK_HEADER_SIZE 32
/* Above zstd's worst case for the largest block. */
#define MAX_PAYLOAD_SIZE (PACK_MAX_BLOCK_SIZE + (1U << 20))

struct block_header {
    uint64_t original_offset;
    uint32_t original_size; /* 0 in the end mark */
    uint32_t columns_size;  /* 0 if the payload inflates to the original itself */
    uint32_t payload_size;
    uint32_t original_checksum, payload_checksum;
};

/* The low half of XXH64 with seed 0. */
uint32_t pack_checksum(const uint8_t *data, size_t size);

void pack_header_store(uint8_t to[PACK_HEADER_SIZE]);
/* False if the magic or the checksum is wrong. */
bool pack_header_load(const uint8_t from[PACK_HEADER_SIZE], uint32_t *version);

void block_header_store(uint8_t to[BLOCK_HEADER_SIZE], const struct block_header *header);
/* False if the checksum is wrong or a size is beyond its limit. */
bool block_header_load(const uint8_t from[BLOCK_HEADER_SIZE], struct block_header *header);
