#include "perfdata/sample.h"

#include "base/cursor.h"

#define WORDS_PER_BRANCH 3

static uint64_t word_in_attr(struct bytes attr, size_t offset)
{
    struct cursor cursor = cursor_over(attr.data, attr.size);
    cursor_seek(&cursor, offset);
    return cursor_u64(&cursor);
}

struct sample_layout sample_layout_of(struct bytes attr)
{
#define FIELD(name) word_in_attr(attr, offsetof(struct perf_event_attr, name))
    return (struct sample_layout){
        .fields = FIELD(sample_type),
        .read_format = FIELD(read_format),
        .branch_sample_type = FIELD(branch_sample_type),
        .user_register_mask = FIELD(sample_regs_user),
        .interrupt_register_mask = FIELD(sample_regs_intr),
    };
#undef FIELD
}

static inline uint64_t word_if(struct cursor *cursor, bool is_present)
{
    return is_present ? cursor_u64(cursor) : 0;
}

static struct bytes take_bytes(struct cursor *cursor, uint64_t size)
{
    const uint8_t *data = cursor_take(cursor, size);
    return (struct bytes){data, data ? size : 0};
}

static struct words take_words(struct cursor *cursor, uint64_t count, unsigned words_each)
{
    if (count > cursor_left(cursor))
        cursor_fail(cursor);
    struct bytes bytes = take_bytes(cursor, count * words_each * sizeof(uint64_t));
    return (struct words){bytes.data, bytes.size / sizeof(uint64_t)};
}

static struct bytes bytes_since(const struct cursor *cursor, size_t start)
{
    return (struct bytes){cursor->data + start, cursor->position - start};
}

static unsigned words_per_counter(uint64_t read_format)
{
    return 1 + !!(read_format & PERF_FORMAT_ID) + !!(read_format & PERF_FORMAT_LOST);
}

static void parse_read(struct cursor *cursor, uint64_t format, struct perf_sample *sample)
{
    size_t start = cursor->position;
    uint64_t count_or_value = cursor_u64(cursor);
    sample->read_format = format;
    sample->time_enabled = word_if(cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    sample->time_running = word_if(cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    if (format & PERF_FORMAT_GROUP) {
        take_words(cursor, count_or_value, words_per_counter(format));
        sample->counter_count = count_or_value;
    } else {
        take_words(cursor, 1, words_per_counter(format) - 1);
        sample->counter_count = 1;
    }
    sample->read = bytes_since(cursor, start);
}

static void parse_branches(struct cursor *cursor, uint64_t type, struct perf_sample *sample)
{
    size_t start = cursor->position;
    sample->branch_count = cursor_u64(cursor);
    word_if(cursor, type & PERF_SAMPLE_BRANCH_HW_INDEX);
    sample->branches = take_words(cursor, sample->branch_count, WORDS_PER_BRANCH);
    if (type & BRANCH_HAS_COUNTERS)
        take_words(cursor, sample->branch_count, 1);
    sample->branch_stack = bytes_since(cursor, start);
}

struct perf_branch perf_sample_branch(const struct perf_sample *sample, size_t index)
{
    uint64_t flags = word_at(sample->branches, index * WORDS_PER_BRANCH + 2);
    return (struct perf_branch){
        .from = word_at(sample->branches, index * WORDS_PER_BRANCH),
        .to = word_at(sample->branches, index * WORDS_PER_BRANCH + 1),
        .is_mispredicted = flags & 1,
        .is_predicted = flags & 2,
        .in_transaction = flags & 4,
        .is_abort = flags & 8,
        .cycles = flags >> 4,
        .type = flags >> 20 & 0xf,
    };
}

static struct perf_registers parse_registers(struct cursor *cursor, uint64_t mask)
{
    struct perf_registers registers = {.abi = cursor_u64(cursor)};
    if (registers.abi)
        registers.values = take_words(cursor, __builtin_popcountll(mask), 1);
    return registers;
}

static struct bytes parse_stack(struct cursor *cursor)
{
    struct bytes stack = take_bytes(cursor, cursor_u64(cursor));
    uint64_t valid = word_if(cursor, stack.size);
    stack.size = MIN(stack.size, valid);
    return stack;
}

static void parse_late_fields(struct cursor *cursor, const struct sample_layout *layout,
                              struct perf_sample *sample)
{
    uint64_t fields = layout->fields;
    sample->weight = word_if(cursor, fields & PERF_SAMPLE_WEIGHT_TYPE);
    if (fields & PERF_SAMPLE_WEIGHT_STRUCT) {
        sample->weight2 = sample->weight >> 32;
        sample->weight3 = sample->weight >> 48;
        sample->weight &= UINT32_MAX;
    }
    sample->data_source = word_if(cursor, fields & PERF_SAMPLE_DATA_SRC);
    sample->transaction = word_if(cursor, fields & PERF_SAMPLE_TRANSACTION);
    if (fields & PERF_SAMPLE_REGS_INTR)
        sample->interrupt_registers = parse_registers(cursor, layout->interrupt_register_mask);
    sample->physical_address = word_if(cursor, fields & PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup = word_if(cursor, fields & PERF_SAMPLE_CGROUP);
    sample->data_page_size = word_if(cursor, fields & PERF_SAMPLE_DATA_PAGE_SIZE);
    sample->code_page_size = word_if(cursor, fields & PERF_SAMPLE_CODE_PAGE_SIZE);
    if (fields & PERF_SAMPLE_AUX)
        sample->aux = take_bytes(cursor, cursor_u64(cursor));
}

bool perf_sample_parse(const struct sample_layout *layout, struct bytes body,
                       struct perf_sample *sample)
{
    uint64_t fields = layout->fields;
    struct cursor cursor = cursor_over(body.data, body.size);
    *sample = (struct perf_sample){.fields = fields};
    sample->id = word_if(&cursor, fields & PERF_SAMPLE_IDENTIFIER);
    sample->ip = word_if(&cursor, fields & PERF_SAMPLE_IP);
    uint64_t pid_and_tid = word_if(&cursor, fields & PERF_SAMPLE_TID);
    sample->pid = (int32_t)pid_and_tid;
    sample->tid = (int32_t)(pid_and_tid >> 32);
    sample->time = word_if(&cursor, fields & PERF_SAMPLE_TIME);
    sample->address = word_if(&cursor, fields & PERF_SAMPLE_ADDR);
    if (fields & PERF_SAMPLE_ID)
        sample->id = cursor_u64(&cursor);
    sample->stream_id = word_if(&cursor, fields & PERF_SAMPLE_STREAM_ID);
    sample->cpu = (uint32_t)word_if(&cursor, fields & PERF_SAMPLE_CPU);
    sample->period = word_if(&cursor, fields & PERF_SAMPLE_PERIOD);
    if (fields & PERF_SAMPLE_READ)
        parse_read(&cursor, layout->read_format, sample);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        sample->callchain = take_words(&cursor, cursor_u64(&cursor), 1);
    if (fields & PERF_SAMPLE_RAW)
        sample->raw = take_bytes(&cursor, cursor_u32(&cursor));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        parse_branches(&cursor, layout->branch_sample_type, sample);
    if (fields & PERF_SAMPLE_REGS_USER)
        sample->user_registers = parse_registers(&cursor, layout->user_register_mask);
    if (fields & PERF_SAMPLE_STACK_USER)
        sample->stack = parse_stack(&cursor);
    parse_late_fields(&cursor, layout, sample);
    sample->rest = take_bytes(&cursor, cursor_left(&cursor));
    if (cursor.failed)
        *sample = (struct perf_sample){0};
    return !cursor.failed;
}

bool perf_extra_parse(const struct event_info *event, struct bytes extra,
                      struct perf_sample *sample)
{
    struct sample_layout layout = sample_layout_of(event->perf_attr);
    layout.fields = event->extra_fields;
    return perf_sample_parse(&layout, extra, sample);
}

static inline void put_word_if(struct buffer *out, bool is_present, uint64_t value)
{
    if (is_present)
        buffer_put_u64(out, value);
}

static void put_words(struct buffer *out, struct words words)
{
    buffer_put(out, words.data, words.count * sizeof(uint64_t));
}

static void put_registers(struct buffer *out, const struct perf_registers *registers)
{
    buffer_put_u64(out, registers->abi);
    put_words(out, registers->values);
}

void perf_sample_put(struct buffer *out, const struct perf_sample *sample, uint64_t fields)
{
    put_word_if(out, fields & PERF_SAMPLE_IDENTIFIER, sample->id);
    put_word_if(out, fields & PERF_SAMPLE_IP, sample->ip);
    put_word_if(out, fields & PERF_SAMPLE_TID,
                (uint32_t)sample->pid | (uint64_t)(uint32_t)sample->tid << 32);
    put_word_if(out, fields & PERF_SAMPLE_TIME, sample->time);
    put_word_if(out, fields & PERF_SAMPLE_ADDR, sample->address);
    put_word_if(out, fields & PERF_SAMPLE_ID, sample->id);
    put_word_if(out, fields & PERF_SAMPLE_STREAM_ID, sample->stream_id);
    put_word_if(out, fields & PERF_SAMPLE_CPU, sample->cpu);
    put_word_if(out, fields & PERF_SAMPLE_PERIOD, sample->period);
    if (fields & PERF_SAMPLE_READ)
        buffer_put(out, sample->read.data, sample->read.size);
    if (fields & PERF_SAMPLE_CALLCHAIN) {
        buffer_put_u64(out, sample->callchain.count);
        put_words(out, sample->callchain);
    }
    if (fields & PERF_SAMPLE_RAW) {
        buffer_put_u32(out, sample->raw.size);
        buffer_put(out, sample->raw.data, sample->raw.size);
    }
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        buffer_put(out, sample->branch_stack.data, sample->branch_stack.size);
    if (fields & PERF_SAMPLE_REGS_USER)
        put_registers(out, &sample->user_registers);
    put_word_if(out, fields & PERF_SAMPLE_WEIGHT_TYPE,
                sample->weight | (uint64_t)sample->weight2 << 32 | (uint64_t)sample->weight3 << 48);
    put_word_if(out, fields & PERF_SAMPLE_DATA_SRC, sample->data_source);
    put_word_if(out, fields & PERF_SAMPLE_TRANSACTION, sample->transaction);
    if (fields & PERF_SAMPLE_REGS_INTR)
        put_registers(out, &sample->interrupt_registers);
    put_word_if(out, fields & PERF_SAMPLE_PHYS_ADDR, sample->physical_address);
    put_word_if(out, fields & PERF_SAMPLE_CGROUP, sample->cgroup);
    put_word_if(out, fields & PERF_SAMPLE_DATA_PAGE_SIZE, sample->data_page_size);
    put_word_if(out, fields & PERF_SAMPLE_CODE_PAGE_SIZE, sample->code_page_size);
    if (fields & PERF_SAMPLE_AUX) {
        buffer_put_u64(out, sample->aux.size);
        buffer_put(out, sample->aux.data, sample->aux.size);
    }
    buffer_put(out, sample->rest.data, sample->rest.size);
}
