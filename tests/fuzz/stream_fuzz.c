/*
 * Both stream protocols. The input is read as a subscriber's requests, and again as NATS messages:
 * an envelope up to a NUL, a byte of flags, and a body. Checksums would keep a fuzzer out of the
 * chunks, so a body may also be a few bytes from which a sound chunk is made.
 */
#include "base/cursor.h"
#include "spool/layout.h"
#include "stream/assembler.h"
#include "stream/requests.h"

enum message_flag {
    IS_HISTORY = 1,
    IS_SEALED = 2,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct chunk *sound_chunk(struct cursor *input)
{
    struct chunk_header header = {0};
    header.kind = cursor_u8(input) % 16;
    header.ends_segment = cursor_u8(input) % 2;
    header.segment = cursor_u8(input) % 4;
    header.sequence = cursor_u8(input) % 4;
    header.count = cursor_u8(input);
    return chunk_seal(&header, false, "");
}

static void add_message(struct assembler *assembler, struct cursor *input)
{
    const char *text = cursor_string(input);
    uint8_t flags = cursor_u8(input);
    AUTO(chunk) *chunk = flags & IS_SEALED ? sound_chunk(input) : NULL;
    struct cursor raw = cursor_slice(input, chunk ? 0 : cursor_u8(input));
    struct bytes body = {chunk ? chunk->bytes : raw.data, chunk ? chunk->size : raw.size};
    struct envelope envelope;
    if (error_discard(envelope_parse(text, &envelope)))
        envelope = (struct envelope){.publisher = flags >> 6,
                                     .number = input->position,
                                     .total = body.size,
                                     .before[CHUNK_SAMPLES] = flags};
    assembler_needs_history(assembler, &envelope);
    error_discard(assembler_add(assembler, &envelope, body, flags & IS_HISTORY));
}

/* Whatever came in, no segment goes out with a chunk missing or doubled. */
static void check_segments(const struct backlog *chunks)
{
    CLEANUP(map_free) struct map next_sequences = {0};
    for (const struct backlog_entry *entry = chunks->first; entry; entry = entry->next) {
        const struct chunk_header *header = &entry->delivery.chunk->header;
        if (!chunk_has_samples(header->kind))
            continue;
        struct map_entry *next = map_insert(&next_sequences, segment_key(header), NULL);
        if (!next || header->sequence != next->value++)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct requests requests = {0};
    if (requests_read(&requests, (struct bytes){data, size}) && requests.size >= MAX_REQUEST_SIZE)
        abort();

    CLEANUP(assembler_free) struct assembler assembler = {.kinds = ALL_KINDS};
    for (struct cursor input = cursor_over(data, size); cursor_left(&input);)
        add_message(&assembler, &input);
    check_segments(&assembler.ready);
    return 0;
}
