/* The messages in a channel, which another process may have written. */
#include <sys/mman.h>

#include "inprocess/harvester.h"
#include "record/collector.h"

#define CAPACITY (16 << 10)

static struct usp_error *discard(struct chunk_sink *sink, struct chunk *chunk)
{
    (void)sink, (void)chunk;
    return NULL;
}

static struct usp_error *harvest(const uint8_t *data, size_t size)
{
    struct chunk_sink sink = {discard};
    CLEANUP(collector_free) struct collector collector = {0};
    TRY(collector_init(&collector, &sink, 0, &(struct binary_set_options){0},
                       &(struct symbolizer_options){SYMBOLS_NONE}));
    TRY(collector_add_lanes(&collector, 1));
    TRY(spool_define_event(collector.source, &(struct event_info){0, EVENT_CLOCK, "cpu-clock"}));
    struct capture_consumer consumer = collector_consumer(&collector);
    AUTO(harvester) *harvester = NULL;
    TRY(harvester_new(collector.binaries, &consumer, &harvester));
    struct channel *channel = mmap(NULL, channel_size(CAPACITY), PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRY_ALLOC(channel != MAP_FAILED);
    memcpy(channel->data, data, MIN(size, CAPACITY));
    channel->written = size;
    TRY(harvester_add(harvester, &(struct channel_owner){.pid = getpid(), .tid = getpid()}, channel,
                      CAPACITY));
    return harvester_drain(harvester);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    error_discard(harvest(data, size));
    return 0;
}
