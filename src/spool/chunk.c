#include <string.h>
#include <xxhash.h>
#include <zlib.h>

#include "spool/layout.h"

/* Little-endian, like every processor that base/buffer.c accepts. */
struct __attribute__((packed)) wire_header {
    char sync[CHUNK_SYNC_SIZE];
    uint8_t kind, flags;
    uint16_t event;
    uint64_t source;
    uint32_t segment, sequence;
    uint64_t first_time, last_time;
    uint64_t payload_hash;
    uint32_t count, stored_size, raw_size;
    uint32_t checksum;
};

struct __attribute__((packed)) wire_file_header {
    char magic[FILE_MAGIC_SIZE];
    uint16_t major, minor;
    uint32_t checksum;
};

_Static_assert(sizeof(struct wire_header) == CHUNK_HEADER_SIZE, "as documented");
_Static_assert(sizeof(struct wire_file_header) == SPOOL_FILE_HEADER_SIZE, "as documented");
_Static_assert(sizeof(struct copy_tally) == END_PAYLOAD_SIZE, "it is the end chunk's payload");

/* Both headers end with the checksum of what comes before it. */
static uint32_t checksum_of(const void *header, size_t size)
{
    return crc32(0, header, size - sizeof(uint32_t));
}

bool header_decode(const uint8_t bytes[CHUNK_HEADER_SIZE], struct stored_header *stored)
{
    struct wire_header wire;
    memcpy(&wire, bytes, sizeof(wire));
    if (memcmp(wire.sync, CHUNK_SYNC, CHUNK_SYNC_SIZE) != 0 ||
        wire.checksum != checksum_of(&wire, sizeof(wire)))
        return false;
    *stored = (struct stored_header){
        .header = {.kind = wire.kind,
                   .ends_segment = wire.flags & FLAG_ENDS_SEGMENT,
                   .event = wire.event,
                   .source = wire.source,
                   .segment = wire.segment,
                   .sequence = wire.sequence,
                   .count = wire.count,
                   .first_time = wire.first_time,
                   .last_time = wire.last_time,
                   .stored_size = wire.stored_size,
                   .raw_size = wire.raw_size},
        .is_compressed = wire.flags & FLAG_COMPRESSED,
        .payload_hash = wire.payload_hash,
    };
    return wire.stored_size <= CHUNK_MAX_PAYLOAD && wire.raw_size <= CHUNK_MAX_PAYLOAD &&
           (stored->is_compressed || wire.stored_size == wire.raw_size) &&
           wire.first_time <= wire.last_time;
}

bool payload_verifies(const struct stored_header *stored, const uint8_t *payload)
{
    return XXH3_64bits(payload, stored->header.stored_size) == stored->payload_hash;
}

uint64_t header_identity(const uint8_t bytes[CHUNK_HEADER_SIZE])
{
    return XXH3_64bits(bytes, CHUNK_HEADER_SIZE);
}

struct chunk *chunk_allocate(const struct chunk_header *header)
{
    size_t size = CHUNK_HEADER_SIZE + (size_t)header->stored_size;
    struct chunk *chunk = malloc(sizeof(*chunk) + size);
    if (chunk) {
        atomic_init(&chunk->references, 1);
        chunk->header = *header;
        chunk->size = size;
    }
    return chunk;
}

struct chunk *chunk_copy(const struct chunk_header *header, const uint8_t *bytes)
{
    struct chunk *chunk = chunk_allocate(header);
    if (chunk)
        memcpy(chunk->bytes, bytes, chunk->size);
    return chunk;
}

struct chunk *chunk_seal(const struct chunk_header *header, bool is_compressed, const void *payload)
{
    struct chunk *chunk = chunk_allocate(header);
    if (!chunk)
        return NULL;
    struct wire_header wire = {
        .sync = CHUNK_SYNC,
        .kind = header->kind,
        .flags =
            (is_compressed ? FLAG_COMPRESSED : 0) | (header->ends_segment ? FLAG_ENDS_SEGMENT : 0),
        .event = header->event,
        .source = header->source,
        .segment = header->segment,
        .sequence = header->sequence,
        .first_time = header->first_time,
        .last_time = header->last_time,
        .payload_hash = XXH3_64bits(payload, header->stored_size),
        .count = header->count,
        .stored_size = header->stored_size,
        .raw_size = header->raw_size,
    };
    wire.checksum = checksum_of(&wire, sizeof(wire));
    memcpy(chunk->bytes, &wire, sizeof(wire));
    memcpy(chunk->bytes + sizeof(wire), payload, header->stored_size);
    return chunk;
}

bool chunk_is_compressed(const struct chunk *chunk)
{
    return chunk->bytes[offsetof(struct wire_header, flags)] & FLAG_COMPRESSED;
}

const char *chunk_kind_name(unsigned kind)
{
    static const char *const names[] = {
        [CHUNK_CATALOG] = "catalog", [CHUNK_SYMBOLS] = "symbols", [CHUNK_TRACKING] = "tracking",
        [CHUNK_NOTES] = "notes",     [CHUNK_CARRIED] = "carried", [CHUNK_AUX] = "aux",
        [CHUNK_SAMPLES] = "samples", [CHUNK_PROBES] = "probes",   [CHUNK_OFF_CPU] = "off-cpu",
        [CHUNK_END] = "end",
    };
    return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

struct chunk *chunk_retain(struct chunk *chunk)
{
    atomic_fetch_add_explicit(&chunk->references, 1, memory_order_relaxed);
    return chunk;
}

void chunk_release(struct chunk *chunk)
{
    if (chunk && atomic_fetch_sub_explicit(&chunk->references, 1, memory_order_acq_rel) == 1)
        free(chunk);
}

void copy_begin(struct copy_tally *tally, uint8_t header[SPOOL_FILE_HEADER_SIZE])
{
    struct wire_file_header wire = {FILE_MAGIC, SPOOL_MAJOR_VERSION, SPOOL_MINOR_VERSION};
    wire.checksum = checksum_of(&wire, sizeof(wire));
    memcpy(header, &wire, sizeof(wire));
    *tally = (struct copy_tally){.size = sizeof(wire)};
}

bool file_header_decode(const uint8_t bytes[SPOOL_FILE_HEADER_SIZE], unsigned *major,
                        unsigned *minor)
{
    struct wire_file_header wire;
    memcpy(&wire, bytes, sizeof(wire));
    *major = wire.major;
    *minor = wire.minor;
    return !memcmp(wire.magic, FILE_MAGIC, FILE_MAGIC_SIZE) &&
           wire.checksum == checksum_of(&wire, sizeof(wire));
}

void tally_add(struct copy_tally *tally, const uint8_t header[CHUNK_HEADER_SIZE], size_t size)
{
    tally->chunk_count++;
    tally->size += size;
    tally->digest = XXH3_64bits_withSeed(header, CHUNK_HEADER_SIZE, tally->digest);
}

void copy_count(struct copy_tally *tally, const struct chunk *chunk)
{
    tally_add(tally, chunk->bytes, chunk->size);
}

struct usp_error *copy_end(const struct copy_tally *tally, struct chunk **end)
{
    struct chunk_header header = {.kind = CHUNK_END,
                                  .ends_segment = true,
                                  .stored_size = END_PAYLOAD_SIZE,
                                  .raw_size = END_PAYLOAD_SIZE};
    TRY_ALLOC(*end = chunk_seal(&header, false, tally));
    return NULL;
}

bool is_spool_file(const void *start, size_t size)
{
    if (size && !memcmp(start, FILE_MAGIC, MIN(size, FILE_MAGIC_SIZE)))
        return true;
    return size >= SPOOL_SNIFF_SIZE &&
           !memcmp((const char *)start + SPOOL_FILE_HEADER_SIZE, CHUNK_SYNC, CHUNK_SYNC_SIZE);
}
