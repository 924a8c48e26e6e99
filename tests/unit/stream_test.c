#include "support/unit.h"

#include "spool/layout.h"
#include "spool/records.h"
#include "stream/assembler.h"

#define PUBLISHER_COUNT 3

TEST(a_recent_map_keeps_what_is_used_and_stays_small)
{
    CLEANUP(recent_map_free) struct recent_map map = {0};
    for (uint64_t key = 1; key < 10 * RECENT_MAP_SPAN; key++) {
        uint64_t *value = recent_map_value(&map, key % 1000 ? key : 0);
        require(value);
        assert_int_equal((*value)++, key % 1000 ? 0 : key / 1000 - 1);
    }
    assert_true(map.newer.count + map.older.count <= 2 * RECENT_MAP_SPAN);
}

TEST(envelopes_survive_and_can_grow)
{
    struct envelope sent = {UINT64_MAX, 2, 3, 4, 5, 1, {[CHUNK_CATALOG] = 6, [CHUNK_OFF_CPU] = 7}};
    struct envelope read;
    CLEANUP(buffer_free) struct buffer text = {0};
    envelope_put(&text, &sent);
    buffer_put_text(&text, " later=any flag");
    assert_ok(envelope_parse(buffer_text(&text), &read));
    assert_memory_equal(&read, &sent, sizeof(sent));
    assert_error(envelope_parse("version=2 number=x", &read), USP_ERROR_UNSUPPORTED, "newer");
    const char *bad[] = {"", "version=1", "version=1 number", "version=1 number=1 offset=1",
                         "version=1 number=1 total=999999999999"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_error(envelope_parse(bad[i], &read), USP_ERROR_FORMAT, "not part");
}

struct publisher {
    struct envelope envelope;
    struct chunk_header header;
};

/* Sends one chunk in pieces, of which some are lost, damaged or sent twice. */
static void publish_badly(struct assembler *assembler, struct publisher *publisher, uint64_t *seed)
{
    struct envelope *envelope = &publisher->envelope;
    struct chunk_header *header = &publisher->header;
    header->count = 1 + random_below(seed, 100);
    header->ends_segment = !random_below(seed, 4);
    AUTO(chunk) *chunk = chunk_seal(header, false, "");
    require(chunk);
    bool is_first = envelope->number == 0;
    chunk->bytes[random_below(seed, chunk->size)] ^= !is_first && !random_below(seed, 30);
    envelope->total = chunk->size;
    for (envelope->offset = 0; envelope->offset < chunk->size;) {
        struct bytes body = {chunk->bytes + envelope->offset,
                             1 + random_below(seed, chunk->size - envelope->offset)};
        envelope->number++;
        bool is_lost = !is_first && !random_below(seed, 40);
        for (uint64_t copies = is_lost ? 0 : 1 + random_below(seed, 2); copies; copies--)
            assert_ok(assembler_add(assembler, envelope, body, false));
        envelope->offset += body.size;
    }
    envelope->before[CHUNK_SAMPLES] += header->count;
    header->segment += header->ends_segment;
    header->sequence = header->ends_segment ? 0 : header->sequence + 1;
}

static struct usp_error *add_loss(void *context, const struct note *note)
{
    *(uint64_t *)context += note->count;
    return NULL;
}

TEST(each_sample_arrives_once_or_is_counted)
{
    uint64_t seed = 1, received[PUBLISHER_COUNT] = {0}, lost[PUBLISHER_COUNT] = {0};
    CLEANUP(assembler_free) struct assembler assembler = {.kinds = ALL_KINDS};
    struct publisher publishers[PUBLISHER_COUNT];
    for (uint64_t i = 0; i < PUBLISHER_COUNT; i++)
        publishers[i] = (struct publisher){{.publisher = i}, {.kind = CHUNK_SAMPLES, .source = i}};
    for (int i = 0; i < 5000; i++)
        publish_badly(&assembler, &publishers[random_below(&seed, PUBLISHER_COUNT)], &seed);
    for (size_t i = 0; i < PUBLISHER_COUNT; i++) {
        struct envelope end = publishers[i].envelope;
        end.number++;
        end.offset = end.total = 0;
        end.is_end = 1;
        assert_ok(assembler_add(&assembler, &end, (struct bytes){0}, false));
    }
    assert_int_equal(assembler.publishers.count, 0);

    CLEANUP(map_free) struct map sequences = {0};
    while (assembler.ready.first) {
        AUTO(chunk) *chunk = backlog_pop(&assembler.ready).delivery.chunk;
        const struct chunk_header *header = &chunk->header;
        struct record_visitor visitor = {.note = add_loss, .context = &lost[header->source]};
        assert_ok(chunk_visit_records(chunk, &visitor));
        if (header->kind != CHUNK_SAMPLES)
            continue;
        struct map_entry *next = map_insert(&sequences, segment_key(header), NULL);
        require(next);
        assert_int_equal(header->sequence, next->value++);
        received[header->source] += header->count;
    }
    for (size_t i = 0; i < PUBLISHER_COUNT; i++) {
        assert_true(lost[i] && received[i] > lost[i]);
        assert_int_equal(received[i] + lost[i], publishers[i].envelope.before[CHUNK_SAMPLES]);
    }
}

RUN_TESTS(cmocka_unit_test(a_recent_map_keeps_what_is_used_and_stays_small),
          cmocka_unit_test(envelopes_survive_and_can_grow),
          cmocka_unit_test(each_sample_arrives_once_or_is_counted))
