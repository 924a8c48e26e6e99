#include "perfdata/swap.h"

/* Nothing beyond the end is touched, and fields there read as 0. */
struct swapper {
    uint8_t *at, *end;
};

static void pass(struct swapper *swapper, uint64_t size)
{
    swapper->at += MIN(size, (uint64_t)(swapper->end - swapper->at));
}

static uint64_t swap_field(struct swapper *swapper, unsigned width)
{
    uint64_t value = 0;
    if (swapper->end - swapper->at >= width) {
        for (unsigned i = 0; i < width; i++)
            value = value << 8 | swapper->at[i];
        memcpy(swapper->at, &value, width);
    }
    pass(swapper, width);
    return value;
}

static void swap_words(struct swapper *swapper, uint64_t count)
{
    for (; count && swapper->at < swapper->end; count--)
        swap_field(swapper, sizeof(uint64_t));
}

/* Each digit is the width of a field; '*' stands for words up to the end. */
static void swap_fields(struct swapper *swapper, const char *widths)
{
    for (; *widths; widths++) {
        if (*widths == '*')
            swap_words(swapper, UINT64_MAX);
        else
            swap_field(swapper, *widths - '0');
    }
}

/* A big-endian compiler gives out bit fields from the top. `widths` ends with 0; then come flags.
 */
static void swap_bit_fields(struct swapper *swapper, const uint8_t *widths)
{
    uint8_t *word = swapper->at;
    uint64_t stored = swap_field(swapper, sizeof(stored)), mirrored = 0;
    for (unsigned used = 0, width; used < 64; used += width) {
        width = *widths ? *widths++ : 1;
        mirrored |= (stored >> (64 - used - width) & ((1ULL << width) - 1)) << used;
    }
    if (stored)
        memcpy(word, &mirrored, sizeof(mirrored));
}

void swap_attr(uint8_t *attr, size_t size)
{
    /* precise_ip is the one field of two bits. */
    static const uint8_t flag_widths[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 0};
    struct swapper swapper = {attr, attr + size};
    swap_fields(&swapper, "448888");
    swap_bit_fields(&swapper, flag_widths);
    swap_fields(&swapper, "44888844842244*");
}

/* The number after `key`, which `*text` moves past; NULL in `*text` if there is none. */
static unsigned long next_number(const char **text, const char *key)
{
    *text = *text ? strstr(*text, key) : NULL;
    return *text ? strtoul(*text += strlen(key), NULL, 10) : 0;
}

/* Swaps a tracepoint's numbers, and those in its arrays of fixed length. */
static void swap_raw(uint8_t *raw, size_t size, const char *format)
{
    for (const char *text = format; (text = strstr(text, "field:"));) {
        const char *declaration_end = strchrnul(text, ';');
        const char *bracket = memchr(text, '[', declaration_end - text);
        unsigned long length = bracket ? strtoul(bracket + 1, NULL, 10) : 1;
        unsigned long offset = next_number(&text, "offset:"), total = next_number(&text, "size:");
        if (!text)
            return;
        unsigned long width = total / MAX(length, 1);
        if (offset > size || total > size - offset || (width != 2 && width != 4 && width != 8))
            continue;
        for (struct swapper field = {raw + offset, raw + offset + total}; field.at < field.end;)
            swap_field(&field, width);
    }
}

static void swap_read(struct swapper *swapper, uint64_t format)
{
    uint64_t count = swap_field(swapper, sizeof(count));
    unsigned extras = __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    swap_words(swapper, __builtin_popcountll(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                       PERF_FORMAT_TOTAL_TIME_RUNNING)));
    swap_words(swapper, format & PERF_FORMAT_GROUP ? count * (1 + extras) : extras);
}

static void swap_branches(struct swapper *swapper, uint64_t type)
{
    static const uint8_t flag_widths[] = {1, 1, 1, 1, 16, 4, 2, 4, 3, 0};
    uint64_t count = swap_field(swapper, sizeof(count));
    swap_words(swapper, !!(type & PERF_SAMPLE_BRANCH_HW_INDEX));
    for (uint64_t i = 0; i < count && swapper->at < swapper->end; i++) {
        swap_words(swapper, 2);
        swap_bit_fields(swapper, flag_widths);
    }
    swap_words(swapper, type & BRANCH_HAS_COUNTERS ? count : 0);
}

static void swap_registers(struct swapper *swapper, uint64_t mask)
{
    if (swap_field(swapper, sizeof(uint64_t)))
        swap_words(swapper, __builtin_popcountll(mask));
}

/* The fields from TID to CPU, which samples and trailers share. */
static void swap_identity(struct swapper *swapper, uint64_t fields)
{
    swap_fields(swapper, fields & PERF_SAMPLE_TID ? "44" : "");
    swap_words(swapper, __builtin_popcountll(fields & (PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                                                       PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    swap_fields(swapper, fields & PERF_SAMPLE_CPU ? "44" : "");
}

static void swap_sample(struct swapper *swapper, const struct perf_event *event)
{
    const struct sample_layout *layout = &event->layout;
    uint64_t fields = layout->fields;
    swap_words(swapper, __builtin_popcountll(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP)));
    swap_identity(swapper, fields);
    swap_words(swapper, !!(fields & PERF_SAMPLE_PERIOD));
    if (fields & PERF_SAMPLE_READ)
        swap_read(swapper, layout->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        swap_words(swapper, swap_field(swapper, sizeof(uint64_t)));
    if (fields & PERF_SAMPLE_RAW) {
        uint64_t size = swap_field(swapper, sizeof(uint32_t));
        uint8_t *raw = swapper->at;
        pass(swapper, size);
        swap_raw(raw, swapper->at - raw, event->trace_format ?: "");
    }
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        swap_branches(swapper, layout->branch_sample_type);
    if (fields & PERF_SAMPLE_REGS_USER)
        swap_registers(swapper, layout->user_register_mask);
    if (fields & PERF_SAMPLE_STACK_USER) {
        uint64_t size = swap_field(swapper, sizeof(size));
        pass(swapper, size);
        swap_words(swapper, size != 0);
    }
    swap_words(swapper, !!(fields & PERF_SAMPLE_WEIGHT_TYPE) + !!(fields & PERF_SAMPLE_DATA_SRC) +
                            !!(fields & PERF_SAMPLE_TRANSACTION));
    if (fields & PERF_SAMPLE_REGS_INTR)
        swap_registers(swapper, layout->interrupt_register_mask);
    swap_words(swapper,
               __builtin_popcountll(fields & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
                                              PERF_SAMPLE_DATA_PAGE_SIZE |
                                              PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_AUX)));
}

static const char *const body_widths[] = {
    [PERF_RECORD_MMAP] = "44888",
    [PERF_RECORD_LOST] = "88",
    [PERF_RECORD_COMM] = "44",
    [PERF_RECORD_EXIT] = "44448",
    [PERF_RECORD_THROTTLE] = "888",
    [PERF_RECORD_UNTHROTTLE] = "888",
    [PERF_RECORD_FORK] = "44448",
    [PERF_RECORD_READ] = "44*",
    [PERF_RECORD_MMAP2] = "44888448844",
    [PERF_RECORD_AUX] = "888",
    [PERF_RECORD_ITRACE_START] = "44",
    [PERF_RECORD_LOST_SAMPLES] = "8",
    [PERF_RECORD_SWITCH_CPU_WIDE] = "44",
    [PERF_RECORD_NAMESPACES] = "44*",
    [PERF_RECORD_KSYMBOL] = "8422",
    [PERF_RECORD_BPF_EVENT] = "224",
    [PERF_RECORD_CGROUP] = "8",
    [PERF_RECORD_TEXT_POKE] = "822",
    [PERF_RECORD_AUX_OUTPUT_HW_ID] = "8",
    [RECORD_CALLCHAIN_DEFERRED] = "*",
    [RECORD_ID_INDEX] = "*",
    [RECORD_AUXTRACE_INFO] = "44*",
    [RECORD_AUXTRACE] = "8884444",
    [RECORD_AUXTRACE_ERROR] = "44444488",
    [RECORD_TIME_CONV] = "88888",
};

void swap_record(uint8_t *record, size_t size, const struct perf_event *event)
{
    struct swapper body = {record, record + size};
    uint32_t type = swap_field(&body, sizeof(uint32_t));
    uint16_t misc = swap_field(&body, sizeof(uint16_t));
    swap_field(&body, sizeof(uint16_t));
    if (event && type == PERF_RECORD_SAMPLE) {
        swap_sample(&body, event);
        return;
    }
    uint64_t fields = event ? perf_trailer_fields(event) : 0;
    body.end -= MIN(__builtin_popcountll(fields) * sizeof(uint64_t), (size_t)(body.end - body.at));
    struct swapper trailer = {body.end, record + size};
    swap_identity(&trailer, fields);
    swap_fields(&trailer, "*");
    if (type == PERF_RECORD_MMAP2 && (misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
        swap_fields(&body, body_widths[PERF_RECORD_MMAP]);
        pass(&body, BUILD_ID_FIELD_SIZE);
        swap_fields(&body, "44");
    } else if (type < ARRAY_SIZE(body_widths) && body_widths[type]) {
        swap_fields(&body, body_widths[type]);
    }
}
