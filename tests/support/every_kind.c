#include "every_kind.h"

#include <linux/perf_event.h>

#include "base/clock.h"
#include "model/properties.h"
#include "unit.h"

#define START (1000 * NS_PER_SECOND)
#define KERNEL_TEXT 0xffffffff81000000
#define JIT_CODE (3ULL << JIT_VERSION_SHIFT | 0x7f0000001000)

enum {
    SHOP = 1,
    VDSO,
    KERNEL,
    JIT,
    NAMED,
};

enum {
    CLOCK,
    TRACEPOINT,
    OFF_CPU,
    FOLDED,
    PROBE,
    CYCLES,
};

static struct usp_error *write_catalog(struct spool_source *source)
{
    static const char format[] =
        "name: sale\nID: 7\nformat:\n"
        "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
        "\tfield:short change;\toffset:2;\tsize:2;\tsigned:1;\n"
        "\tfield:char item[8];\toffset:4;\tsize:8;\tsigned:0;\n";
    static const struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT,
                                                .size = PERF_ATTR_SIZE_VER0,
                                                .config = 7,
                                                .sample_type = PERF_SAMPLE_RAW};
    const struct event_info events[] = {
        {CLOCK, EVENT_CLOCK, "cpu-clock", .frequency = 1000},
        {TRACEPOINT, EVENT_TRACEPOINT, "shop:sale", .period = 1, .extra_fields = PERF_SAMPLE_RAW,
         .perf_attr = {(const uint8_t *)&attr, PERF_ATTR_SIZE_VER0}, .trace_format = format},
        {OFF_CPU, EVENT_OFF_CPU, "off-cpu"},
        {FOLDED, EVENT_COUNTER, "folded", .is_aggregated = true},
        {PROBE, EVENT_PROBE, "uprobe:shop:sell", .period = 1},
        {CYCLES, EVENT_COUNTER, "cycles", .period = 100000},
    };
    static const struct binary_info binaries[] = {
        {SHOP, BINARY_FILE, "/usr/bin/replaced"},
        {SHOP, BINARY_FILE, "/usr/bin/shop", {4, {0xca, 0xfe, 0x00, 0x01}}, 0x400000},
        {VDSO, BINARY_VDSO, "[vdso]", .address_delta = -0x100},
        {KERNEL, BINARY_KERNEL, "[kernel]"},
        {JIT, BINARY_JIT, "[jit]"},
        {NAMED, BINARY_NAMED, "[text]"},
    };
    TRY(spool_set_property(source, PROPERTY_HOST, "replaced"));
    TRY(spool_set_property(source, PROPERTY_HOST, "till"));
    TRY(spool_set_property(source, PROPERTY_UNWINDER, "kernel"));
    TRY(spool_set_property(source, PROPERTY_COMMAND, "shop --open"));
    TRY(spool_set_property(source, PROPERTY_WALL_OFFSET, "1700000000000000000"));
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        TRY(spool_define_event(source, &events[i]));
    for (size_t i = 0; i < ARRAY_SIZE(binaries); i++)
        TRY(spool_define_binary(source, &binaries[i]));
    return NULL;
}

static struct usp_error *write_symbols(struct spool_source *source)
{
    static const struct function_symbol functions[] = {
        {SHOP, 0x1000, 0x100, "replaced"},
        {SHOP, 0x1000, 0x100, "main"},
        {SHOP, 0x1100, 0x200, "shop::sell(int, char const*)"},
        {SHOP, 0x1180, 0x10, "nested"},
        {SHOP, 0x2000, 0x80},
        {KERNEL, KERNEL_TEXT, 0x100, "do_idle", .is_idle = true},
        {KERNEL, KERNEL_TEXT + 0x1000, 0x100, "ext4_write", "ext4"},
        {KERNEL, KERNEL_TEXT + 0x1100, 0x100, NULL, "ext4"},
        {JIT, JIT_CODE, 0x40, "JS:*caf\xc3\xa9; \"\x1b[2J\xff"},
        {NAMED, 1, 0, "from_text"},
    };
    static const struct source_position in_main[] = {{NULL, "main.c", 12}};
    static const struct source_position deep[] = {
        {"round", "money.h", 3}, {"price", "money.h", 40}, {NULL, "shop.cpp", 77}};
    static const struct source_position beside[] = {{"price", "money.h", 38},
                                                    {NULL, "shop.cpp", 77}};
    static const struct source_chain chains[] = {
        {SHOP, 0x10ff, 1, in_main}, {SHOP, 0x1200, 3, deep}, {SHOP, 0x1210, 2, beside}};
    struct symbol_sink sink = spool_symbol_sink(source);
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        TRY(sink.function(sink.context, &functions[i]));
    for (size_t i = 0; i < ARRAY_SIZE(chains); i++)
        TRY(sink.chain(sink.context, &chains[i]));
    return sink.provenance(sink.context, SHOP, ".symtab, DWARF");
}

static struct usp_error *write_records(struct spool_source *source)
{
    static const struct tracking tracking[] = {
        {TRACK_EXEC, 0, 10, 10, .comm = "shop"},
        {TRACK_MAP, 0, 10, 10, .mapping = {0x401000, 0x403000, 0x1000, SHOP}},
        {TRACK_FORK, START + 1, 10, 11, 10, 10},
        {TRACK_COMM, START + 2, 10, 11, .comm = "clerk"},
        {TRACK_UNMAP, START + 20 * NS_PER_MS, 10, 10, .mapping = {0x402000, 0x403000}},
        {TRACK_EXIT, START + 21 * NS_PER_MS, 10, 11},
    };
    static const struct note notes[] = {
        {NOTE_LOSS, START + 10, CLOCK, 1, LOSS_RING_FULL, 5},
        {NOTE_LOSS, START + 11, NOTE_ANY_EVENT, CPU_UNKNOWN, LOSS_TRACKING, 2},
        {NOTE_THROTTLE, START + 12, CLOCK, 0},
        {NOTE_UNTHROTTLE, START + 13, CLOCK, 0},
        {NOTE_MARK, START + 14, NOTE_ANY_EVENT, CPU_UNKNOWN, .text = "doors open"},
        {NOTE_CHANGE, START + 15, CLOCK, CPU_UNKNOWN, .text = "set-rate cpu-clock 500"},
    };
    /* A PERF_RECORD_SWITCH, HEADER_CPUDESC, and a PERF_RECORD_AUXTRACE with 8 bytes of trace. */
    static const uint8_t record[8] = {14, [6] = 8}, feature[] = {4, 0, 0, 0, 'a', 'b', 'c', 0};
    static const uint8_t trace[56] = {71, [6] = 48, [8] = 8, [48] = 0x02, 0x82};
    static const struct carried carried[] = {
        {CARRIED_RECORD, 14, START + 30, {record, sizeof(record)}},
        {CARRIED_FEATURE, 8, 0, {feature, sizeof(feature)}},
        {CARRIED_AUX, 71, START + 31, {trace, sizeof(trace)}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(tracking); i++)
        TRY(spool_add_tracking(source, &tracking[i]));
    for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
        TRY(spool_add_note(source, &notes[i]));
    for (size_t i = 0; i < ARRAY_SIZE(carried); i++)
        TRY(spool_add_carried(source, &carried[i]));
    return NULL;
}

#define STACK(...)                                                                                 \
    .frames = (const struct frame[]){__VA_ARGS__},                                                 \
    .depth = sizeof((struct frame[]){__VA_ARGS__}) / sizeof(struct frame)

static struct usp_error *write_samples(struct spool_writer *writer)
{
    static const uint8_t sale[] = {12, 0, 0, 0, 7, 0, 0xfd, 0xff, 't', 'e', 'a', 0, 0, 0, 0, 0};
    const struct thread_info shop = {10, 10, "shop", "shop"}, idle = {0, 0, "swapper/1", "swapper"};
    const struct thread_info clerk = {10, 11, "clerk", "shop", "route=/buy\nuser=7"};
    const struct frame in_main = {0x1100, SHOP, 1}, in_sell = {0x11a0, SHOP, 1};
    const uint64_t ms = NS_PER_MS;
    const struct sample samples[] = {
        {CLOCK, 0, START, ms, shop, STACK({0x1200, SHOP}, in_main)},
        {CLOCK, 1, START + 7, ms, idle, STACK_KERNEL_ONLY, STACK({KERNEL_TEXT + 4, KERNEL})},
        {CLOCK, 0, START + ms, ms, shop, STACK({0x1210, SHOP}, in_sell, in_sell, in_main)},
        {CLOCK, 1, START + ms + 9, ms, clerk, STACK_NO_UNWIND_INFO, STACK({JIT_CODE + 8, JIT})},
        {CLOCK, 0, START + 2 * ms, ms, shop, STACK({0x1184, SHOP}, in_sell, in_main)},
        {CLOCK, 0, START + 3 * ms, ms, shop, STACK({0x1200, SHOP}, in_main)},
        {CLOCK, 0, START + 4 * ms, 2 * ms, shop,
         STACK({KERNEL_TEXT + 0x1110, KERNEL}, {KERNEL_TEXT + 0x1020, KERNEL, 1}, {0x2010, SHOP},
               in_main)},
        {CLOCK, CPU_UNKNOWN, START + 6 * ms, 2 * ms, shop, STACK_NOT_RECORDED},
        {CLOCK, 0, START + 5 * ms, 2 * ms, shop, STACK_BAD_RETURN_ADDRESS,
         STACK({0x900, VDSO}, {JIT_CODE + 0x101, JIT, 1}, {0xdead, BINARY_UNKNOWN, 1})},
        {CLOCK, 2, START + 7 * ms, 2 * ms, idle, STACK_KERNEL_ONLY, .is_idle = true},
        {TRACEPOINT, 0, START + 8 * ms, 1, shop, STACK(in_sell, in_main),
         .extra = {sale, sizeof(sale)}},
        {OFF_CPU, 0, START + 9 * ms, 6 * ms, shop, .wait = WAIT_SLEEPING, STACK(in_main)},
        {OFF_CPU, 1, START + 10 * ms, ms, clerk, .wait = WAIT_IO, STACK(in_sell)},
        {OFF_CPU, 1, START + 12 * ms, ms, clerk, .wait = WAIT_PREEMPTED, STACK(in_sell)},
        {FOLDED, CPU_UNKNOWN, 0, 40, {-1, -1, "old", "old"}, STACK_AS_GIVEN, STACK({1, NAMED})},
        {PROBE, 0, START + 16 * ms, 1, shop, STACK({0x1100, SHOP}, in_main)},
        {CYCLES, 0, START + 17 * ms, 100000, shop, STACK({0x3000, SHOP}, in_main)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
        TRY(spool_write_sample(writer, &samples[i]));
        if (i == 4)
            TRY(spool_writer_flush(writer));
    }
    return spool_writer_flush(writer);
}

struct usp_error *write_every_kind(struct chunk_sink *sink, int level, uint64_t id)
{
    AUTO(spool_source) *source = NULL;
    AUTO(spool_writer) *writer = NULL;
    TRY(spool_source_resume(sink, level, id, &source));
    TRY(spool_writer_new(source, (struct frame_listener){0}, &writer));
    TRY(write_catalog(source));
    TRY(write_samples(writer));
    TRY(write_symbols(source));
    TRY(write_records(source));
    return spool_source_flush(source);
}

struct usp_error *wanderer_define(struct spool_source *source)
{
    TRY(spool_define_event(source, &(struct event_info){0, EVENT_COUNTER, "cycles"}));
    TRY(spool_define_binary(source, &(struct binary_info){1, BINARY_FILE, "/lib/a.so"}));
    return spool_define_binary(source, &(struct binary_info){2, BINARY_FILE, "/lib/b.so"});
}

static bool one_in(struct wanderer *wanderer, uint64_t chances)
{
    return !random_below(&wanderer->seed, chances);
}

static struct frame random_frame(struct wanderer *wanderer)
{
    uint64_t *seed = &wanderer->seed;
    uint64_t offset = random_below(seed, 1 + random_below(seed, wanderer->frame_variety));
    if (one_in(wanderer, 200))
        return (struct frame){random_next(seed), UINT32_MAX, 1};
    return (struct frame){offset * 16, offset % 3, offset & 1};
}

const struct sample *wanderer_next(struct wanderer *wanderer)
{
    static const char *const names[] = {"one", "two", ""};
    struct sample *sample = &wanderer->sample;
    uint64_t *seed = &wanderer->seed;
    struct frame *end = wanderer->frames + ARRAY_SIZE(wanderer->frames);
    uint32_t depth = one_in(wanderer, 2) ? 0 : random_below(seed, sample->depth + 1);
    for (uint64_t pushes = random_below(seed, one_in(wanderer, 100) ? 150 : 4);
         pushes-- && depth < ARRAY_SIZE(wanderer->frames);)
        *(end - ++depth) = random_frame(wanderer);
    sample->depth = depth;
    sample->frames = end - depth;
    if (!sample->thread.comm || one_in(wanderer, 8)) {
        int32_t tid = (int32_t)random_below(seed, 6) - 1;
        sample->thread = (struct thread_info){tid / 2, tid, names[random_below(seed, 3)], "process",
                                              one_in(wanderer, 4) ? "key=value" : NULL};
        sample->cpu = (int32_t)random_below(seed, 300) - 1;
    }
    sample->time += one_in(wanderer, 50) && sample->time > NS_PER_MS
                        ? -random_below(seed, NS_PER_MS)
                        : 200000 + random_below(seed, 3000);
    if (one_in(wanderer, 10))
        sample->period = random_next(seed) >> (11 + random_below(seed, 53));
    sample->status = one_in(wanderer, 10) ? random_below(seed, STACK_STATUS_COUNT) : STACK_COMPLETE;
    sample->is_idle = one_in(wanderer, 50);
    sample->extra =
        (struct bytes){wanderer->extra, one_in(wanderer, 20) ? random_below(seed, 17) : 0};
    for (size_t i = 0; i < sample->extra.size; i++)
        wanderer->extra[i] = random_next(seed);
    return sample;
}

static struct usp_error *keep_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
    struct memory_copy *copy = CONTAINER_OF(sink, struct memory_copy, sink);
    copy_count(&copy->tally, chunk);
    buffer_put(&copy->bytes, chunk->bytes, chunk->size);
    return buffer_check(&copy->bytes);
}

void memory_copy_begin(struct memory_copy *copy)
{
    uint8_t header[SPOOL_FILE_HEADER_SIZE];
    copy->sink.put = keep_chunk;
    copy_begin(&copy->tally, header);
    buffer_put(&copy->bytes, header, sizeof(header));
}

struct usp_error *memory_copy_end(struct memory_copy *copy)
{
    AUTO(chunk) *end = NULL;
    TRY(copy_end(&copy->tally, &end));
    return keep_chunk(&copy->sink, end);
}

void memory_copy_free(struct memory_copy *copy)
{
    buffer_free(&copy->bytes);
}
