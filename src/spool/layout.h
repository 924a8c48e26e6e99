/* The numbers of docs/format.md that only the encoders and decoders need. */
#pragma once

#include "spool/chunk.h"

#define FILE_MAGIC "\x89SPOOL\r\n"
#define FILE_MAGIC_SIZE 8
#define CHUNK_SYNC "\x89\xc4\x1b\xe7"
#define CHUNK_SYNC_SIZE 4
#define END_PAYLOAD_SIZE 24

enum chunk_flag {
    FLAG_COMPRESSED = 1,
    FLAG_ENDS_SEGMENT = 2,
};

/* Tracking, notes and carried records are tagged with their own `kind`. */
enum catalog_tag {
    TAG_PROPERTY = 0,
    TAG_EVENT = 1,
    TAG_BINARY = 2,
};

enum symbol_column {
    SYMBOL_STRINGS,
    SYMBOL_FUNCTIONS,
    SYMBOL_CHAINS,
    SYMBOL_POSITIONS,
    SYMBOL_LINES,
    SYMBOL_PROVENANCE,
    SYMBOL_COLUMN_COUNT
};

enum string_reference {
    STRING_ABSENT = 0,
    STRING_NEXT = 1,
    STRING_AS_BEFORE = 2,
    STRING_FIRST_INDEX = 3,
};

enum sample_column {
    COLUMN_THREADS,
    COLUMN_RUNS,
    COLUMN_STATES,
    COLUMN_CPUS,
    COLUMN_PERIODS,
    COLUMN_EXTRA_SIZES,
    COLUMN_TIME_HIGH,
    COLUMN_TIME_LOW,
    COLUMN_POPS,
    COLUMN_CHOICES,
    COLUMN_KNOWN,
    COLUMN_NEW_KINDS,
    COLUMN_NEW_OFFSETS,
    COLUMN_EXTRA,
    SAMPLE_COLUMN_COUNT
};

#define STATE_IDLE 1
#define STATE_WAIT_SHIFT 1
#define STATE_WAIT_MASK 7
#define STATE_STATUS_SHIFT 4

/* Readers refuse more than these. */
#define MAX_CHAIN_LENGTH 1024
#define MAX_CHUNK_SAMPLES (1u << 20)
#define MAX_CHUNK_CHOICES (1u << 22)
#define MAX_SEGMENT_THREADS (1u << 17)
#define MAX_SEGMENT_LOCATIONS (1u << 20)
#define MAX_SEGMENT_MISSES (1u << 22)

/* What a stored header holds besides a struct chunk_header. */
struct stored_header {
    struct chunk_header header;
    bool is_compressed;
    uint64_t payload_hash;
};

/* False unless the sync mark, the checksum and the sizes are good. */
MUST_USE bool header_decode(const uint8_t bytes[CHUNK_HEADER_SIZE], struct stored_header *stored);
bool payload_verifies(const struct stored_header *stored, const uint8_t *payload);
/* The same for two chunks only if they are. */
uint64_t header_identity(const uint8_t bytes[CHUNK_HEADER_SIZE]);
void tally_add(struct copy_tally *tally, const uint8_t header[CHUNK_HEADER_SIZE], size_t size);
/* False if the magic or the checksum is wrong. */
MUST_USE bool file_header_decode(const uint8_t bytes[SPOOL_FILE_HEADER_SIZE], unsigned *major,
                                 unsigned *minor);

/* With room for the stored bytes; NULL without memory. */
MUST_USE struct chunk *chunk_allocate(const struct chunk_header *header);
/* Copies bytes that are known to verify; NULL without memory. */
MUST_USE struct chunk *chunk_copy(const struct chunk_header *header, const uint8_t *bytes);
/* Frames `header->stored_size` bytes of payload; NULL without memory. */
MUST_USE struct chunk *chunk_seal(const struct chunk_header *header, bool is_compressed,
                                  const void *payload);
bool chunk_is_compressed(const struct chunk *chunk);
