#include "pack/codec/layout.h"

#include "pack/codec/integers.h"

/* Bits of sample_type. */
enum {
    SAMPLE_IP = 1 << 0,
    SAMPLE_TID = 1 << 1,
    SAMPLE_TIME = 1 << 2,
    SAMPLE_ADDR = 1 << 3,
    SAMPLE_READ = 1 << 4,
    SAMPLE_CALLCHAIN = 1 << 5,
    SAMPLE_ID = 1 << 6,
    SAMPLE_CPU = 1 << 7,
    SAMPLE_PERIOD = 1 << 8,
    SAMPLE_STREAM_ID = 1 << 9,
    SAMPLE_RAW = 1 << 10,
    SAMPLE_BRANCH_STACK = 1 << 11,
    SAMPLE_REGS_USER = 1 << 12,
    SAMPLE_STACK_USER = 1 << 13,
    SAMPLE_WEIGHT = 1 << 14,
    SAMPLE_DATA_SRC = 1 << 15,
    SAMPLE_IDENTIFIER = 1 << 16,
    SAMPLE_TRANSACTION = 1 << 17,
    SAMPLE_REGS_INTR = 1 << 18,
    SAMPLE_PHYS_ADDR = 1 << 19,
    SAMPLE_CGROUP = 1 << 21,
    SAMPLE_DATA_PAGE_SIZE = 1 << 22,
    SAMPLE_CODE_PAGE_SIZE = 1 << 23,
    SAMPLE_WEIGHT_STRUCT = 1 << 24,
};

enum {
    READ_TIMES = 1 << 0 | 1 << 1,
    READ_WITH_EACH_VALUE = 1 << 2 | 1 << 4,
    READ_GROUP = 1 << 3,
    BRANCH_HW_INDEX = 1 << 17,
    BRANCH_COUNTERS = 1 << 19,
    SAMPLE_ID_ALL_BIT = 18,
};

/* Events share the lanes of RAW and PERIOD only when there are more than this. */
#define EVENT_LANES 16

/* Any assignment would decode; this one puts like with like. */
enum lane {
    LANE_HEADER,
    LANE_TEXT,
    LANE_OTHER_RECORDS,
    LANE_COMM,
    LANE_MAPPING,
    LANE_TRACE,
    LANE_SLACK,
    LANE_TASK,
    LANE_FORK,
    LANE_TRAILER_THREAD = LANE_FORK + 4,
    LANE_TRAILER_TIME,
    LANE_RECORD_TIME,
    LANE_THREAD,
    LANE_TIME,
    LANE_ID,
    LANE_STREAM_ID,
    LANE_CPU,
    LANE_IP,
    LANE_ADDRESS,
    LANE_READ,
    LANE_CALLCHAIN,
    LANE_BRANCHES,
    LANE_REGISTERS = LANE_BRANCHES + 2,
    LANE_STACK,
    LANE_WEIGHT = LANE_STACK + 2,
    LANE_SOURCE,
    LANE_TRANSACTION,
    LANE_PHYSICAL,
    LANE_CGROUP,
    LANE_DATA_PAGE,
    LANE_CODE_PAGE,
    LANE_PERIOD,
    LANE_RAW = LANE_PERIOD + EVENT_LANES,
};

static const struct {
    uint32_t sample_bit;
    struct field field;
} trailer_fields[] = {
    {SAMPLE_TID, {METHOD_THREAD, LANE_TRAILER_THREAD}},
    {SAMPLE_TIME, {METHOD_DELTA64, LANE_TRAILER_TIME}},
    {SAMPLE_ID, {METHOD_WORDS, LANE_ID, 1}},
    {SAMPLE_STREAM_ID, {METHOD_WORDS, LANE_STREAM_ID, 1}},
    {SAMPLE_CPU, {METHOD_WORDS, LANE_CPU, 1}},
    {SAMPLE_IDENTIFIER, {METHOD_WORDS, LANE_ID, 1}},
};

static unsigned count_bits(uint64_t bits)
{
    return __builtin_popcountll(bits);
}

struct layout layout_of_attr(const uint8_t *attr, size_t size, bool big_endian)
{
    uint8_t known[ATTR_PREFIX_SIZE] = {0};
    memcpy(known, attr, MIN(size, sizeof(known)));
    /* A big-endian compiler fills bit fields from the top. */
    unsigned trailer_bit = big_endian ? 63 - SAMPLE_ID_ALL_BIT : SAMPLE_ID_ALL_BIT;
    return (struct layout){
        .sample_type = load64(known + 24, big_endian),
        .read_format = load64(known + 32, big_endian),
        .has_trailer = load64(known + 40, big_endian) >> trailer_bit & 1,
        .branch_sample_type = load64(known + 72, big_endian),
        .user_registers = load64(known + 80, big_endian),
        .interrupt_registers = load64(known + 96, big_endian),
    };
}

bool layout_copies_stacks(const struct layout *layout)
{
    return layout->sample_type & SAMPLE_STACK_USER;
}

unsigned layout_trailer(const struct layout *layout)
{
    unsigned trailer = 0;
    for (size_t i = 0; layout->has_trailer && i < ARRAY_SIZE(trailer_fields); i++)
        if (layout->sample_type & trailer_fields[i].sample_bit)
            trailer |= 1U << i;
    return trailer;
}

size_t layout_id_offset(const struct layout *layout, uint32_t type, size_t record_size)
{
    uint64_t bits = layout->sample_type;
    if (!(bits & (SAMPLE_IDENTIFIER | SAMPLE_ID)) ||
        (type != RECORD_SAMPLE && !layout->has_trailer))
        return 0;
    uint64_t between = type == RECORD_SAMPLE ? SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_ADDR
                                             : SAMPLE_STREAM_ID | SAMPLE_CPU;
    size_t skipped = bits & SAMPLE_IDENTIFIER ? 0 : WORD * count_bits(bits & between);
    if (RECORD_HEADER_SIZE + skipped + WORD > record_size)
        return 0;
    return type == RECORD_SAMPLE ? RECORD_HEADER_SIZE + skipped : record_size - skipped - WORD;
}

/* A stream names its processor last or never, but the set of registers gives it away. */
static unsigned stack_pointer_position(uint64_t registers)
{
    unsigned number = 7; /* x86 */
    if (registers == 0xffff)
        number = 13; /* Arm */
    else if (registers == 0xffffffff)
        number = 2; /* RISC-V */
    else if (registers == 0x3ffffffff)
        number = 15; /* s390 */
    else if (registers >> 32 & 2 && (uint32_t)registers == UINT32_MAX)
        number = 1; /* PowerPC */
    else if (registers >> 31 & 1)
        number = 31; /* AArch64 */
    return count_bits(registers & ((1ULL << number) - 1));
}

static void add(struct shape *shape, struct field field)
{
    shape->fields[shape->field_count++] = field;
}

static struct field read_field(uint64_t format)
{
    unsigned once = count_bits(format & READ_TIMES);
    unsigned each = 1 + count_bits(format & READ_WITH_EACH_VALUE);
    return format & READ_GROUP ? (struct field){METHOD_LIST, LANE_READ, once, each}
                               : (struct field){METHOD_WORDS, LANE_READ, once + each};
}

struct shape shape_of_sample(const struct layout *layout, unsigned event)
{
    const struct {
        uint32_t sample_bits;
        struct field field;
    } in_stored_order[] = {
        {SAMPLE_IDENTIFIER, {METHOD_WORDS, LANE_ID, 1}},
        {SAMPLE_IP, {METHOD_IP, LANE_IP}},
        {SAMPLE_TID, {METHOD_THREAD, LANE_THREAD}},
        {SAMPLE_TIME, {METHOD_DELTA64, LANE_TIME}},
        {SAMPLE_ADDR, {METHOD_WORDS, LANE_ADDRESS, 1}},
        {SAMPLE_ID, {METHOD_WORDS, LANE_ID, 1}},
        {SAMPLE_STREAM_ID, {METHOD_WORDS, LANE_STREAM_ID, 1}},
        {SAMPLE_CPU, {METHOD_WORDS, LANE_CPU, 1}},
        {SAMPLE_PERIOD, {METHOD_DELTA64, LANE_PERIOD + event % EVENT_LANES}},
        {SAMPLE_READ, read_field(layout->read_format)},
        {SAMPLE_CALLCHAIN, {METHOD_LIST, LANE_CALLCHAIN, 0, 1}},
        {SAMPLE_RAW, {METHOD_RAW, LANE_RAW + event % EVENT_LANES}},
        {SAMPLE_BRANCH_STACK,
         {METHOD_BRANCHES, LANE_BRANCHES, count_bits(layout->branch_sample_type & BRANCH_HW_INDEX),
          count_bits(layout->branch_sample_type & BRANCH_COUNTERS)}},
        {SAMPLE_REGS_USER,
         {METHOD_REGISTERS, LANE_REGISTERS, count_bits(layout->user_registers),
          stack_pointer_position(layout->user_registers)}},
        {SAMPLE_STACK_USER, {METHOD_STACK, LANE_STACK}},
        {SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT, {METHOD_WORDS, LANE_WEIGHT, 1}},
        {SAMPLE_DATA_SRC, {METHOD_WORDS, LANE_SOURCE, 1}},
        {SAMPLE_TRANSACTION, {METHOD_WORDS, LANE_TRANSACTION, 1}},
        {SAMPLE_REGS_INTR,
         {METHOD_REGISTERS, LANE_REGISTERS, count_bits(layout->interrupt_registers), UINT8_MAX}},
        {SAMPLE_PHYS_ADDR, {METHOD_WORDS, LANE_PHYSICAL, 1}},
        {SAMPLE_CGROUP, {METHOD_WORDS, LANE_CGROUP, 1}},
        {SAMPLE_DATA_PAGE_SIZE, {METHOD_WORDS, LANE_DATA_PAGE, 1}},
        {SAMPLE_CODE_PAGE_SIZE, {METHOD_WORDS, LANE_CODE_PAGE, 1}},
    };
    _Static_assert(ARRAY_SIZE(in_stored_order) + 2 <= MAX_FIELDS, "a sample must fit a shape");
    struct shape shape = {0};
    add(&shape, (struct field){METHOD_HEADER, LANE_HEADER, RECORD_SAMPLE});
    for (size_t i = 0; i < ARRAY_SIZE(in_stored_order); i++)
        if (layout->sample_type & in_stored_order[i].sample_bits)
            add(&shape, in_stored_order[i].field);
    add(&shape, (struct field){METHOD_BYTES, LANE_SLACK});
    return shape;
}

static void add_own_fields(struct shape *shape, uint8_t type)
{
    const struct field task = {METHOD_THREAD, LANE_TASK};
    const struct field time = {METHOD_DELTA64, LANE_RECORD_TIME};
    struct field rest = {METHOD_BYTES, LANE_OTHER_RECORDS};
    switch (type) {
    case RECORD_MMAP:
    case RECORD_MMAP2:
        add(shape, task);
        rest = (struct field){METHOD_MAPPING, LANE_MAPPING};
        break;
    case RECORD_COMM:
        add(shape, task);
        rest.lane = LANE_COMM;
        break;
    case RECORD_SWITCH_CPU_WIDE:
    case RECORD_NAMESPACES:
        add(shape, task);
        break;
    case RECORD_FORK:
    case RECORD_EXIT:
        for (unsigned i = 0; i < 4; i++)
            add(shape, (struct field){METHOD_DELTA32, LANE_FORK + i});
        add(shape, time);
        break;
    case RECORD_THROTTLE:
    case RECORD_UNTHROTTLE:
        add(shape, (struct field){METHOD_DELTA64, LANE_TRAILER_TIME});
        break;
    case RECORD_CALLCHAIN_DEFERRED:
        add(shape, (struct field){METHOD_WORDS, LANE_ADDRESS, 1});
        add(shape, (struct field){METHOD_LIST, LANE_CALLCHAIN, 0, 1});
        break;
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2:
        rest.lane = LANE_TRACE;
        break;
    default:
        break;
    }
    add(shape, rest);
}

struct shape shape_of_record(uint8_t type, unsigned trailer)
{
    struct shape shape = {0};
    add(&shape, (struct field){METHOD_HEADER, LANE_HEADER, type});
    add_own_fields(&shape, type);
    for (size_t i = 0; i < ARRAY_SIZE(trailer_fields); i++)
        if (trailer >> i & 1)
            add(&shape, trailer_fields[i].field);
    return shape;
}

bool lane_holds_memory(unsigned lane)
{
    return lane == LANE_REGISTERS || lane == LANE_STACK || lane == LANE_STACK + 1;
}

struct shape shape_of_text(void)
{
    return (struct shape){1, {{METHOD_BYTES, LANE_TEXT}}};
}

struct shape shape_of_trace(void)
{
    return (struct shape){1, {{METHOD_BYTES, LANE_TRACE}}};
}
