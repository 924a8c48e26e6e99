/* Unaligned integers of either byte order, on a host of either. */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/macros.h"

#define DEFINE_LOAD_AND_STORE(bits)                                                                \
    static inline uint##bits##_t load##bits(const uint8_t *from, bool big_endian)                  \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, from, sizeof(value));                                                       \
        return big_endian ? be##bits##toh(value) : le##bits##toh(value);                           \
    }                                                                                              \
    static inline void store##bits(uint8_t *to, uint##bits##_t value, bool big_endian)             \
    {                                                                                              \
        value = big_endian ? htobe##bits(value) : htole##bits(value);                              \
        memcpy(to, &value, sizeof(value));                                                         \
    }
DEFINE_LOAD_AND_STORE(16)
DEFINE_LOAD_AND_STORE(32)
DEFINE_LOAD_AND_STORE(64)

#define WORD sizeof(uint64_t)
