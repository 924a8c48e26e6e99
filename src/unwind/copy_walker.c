#include "unwind/copy_walker.h"

#include <linux/perf_event.h>

#include "base/map.h"
#include "unwind/walk.h"

#define CACHE_SIZE 8192
#define USUAL_STACK_SIZE (8 << 20)
/* perf does not report this mapping, which starts with the trampoline of return probes. */
#define USUAL_UPROBES_PAGE 0x7fffffffe000

struct cached_rule {
    uint64_t address, image_version;
    const struct unwind_table *table;
    uint64_t offset;
    uint32_t binary;
    struct rule rule;
};

struct stepper {
    struct walk walk;
    const struct unwind_table *table;
    struct copy_walker *walker;
    const struct stack_copy *copy;
    uint64_t stack_start, image_version;
    const struct cached_rule *current;
    struct frame *frames;
    uint64_t missed; /* how far above rsp the last read was, if that was beyond the copy; else 0 */
    bool may_lack_frame;
};

struct copy_walker {
    struct table_store *tables;
    struct cached_rule cache[CACHE_SIZE];
};

#include "unwind/stepper.h"

STEPPER_INLINE bool host_read(struct stepper *stepper, uint64_t address, bool is_stray,
                              uint64_t *word)
{
    (void)is_stray;
    const struct bytes *stack = &stepper->copy->stack;
    uint64_t into = address - stepper->stack_start;
    bool is_inside = stack->size >= WORD_SIZE && into <= stack->size - WORD_SIZE;
    stepper->missed = is_inside ? 0 : MAX(into, 1);
    if (is_inside)
        memcpy(word, stack->data + into, WORD_SIZE);
    return is_inside;
}

/* A copy has no code, so only the stack can hint that rbp is the caller's and would skip it. */
STEPPER_INLINE uint64_t host_code(struct stepper *stepper)
{
    uint64_t slot = stepper->walk.registers[REGISTER_SP], word, frame;
    if (host_read(stepper, slot, true, &word) && get_register(stepper, REGISTER_BP, &frame) &&
        word == frame)
        slot += WORD_SIZE;
    stepper->may_lack_frame |= slot % CALL_ALIGNMENT == WORD_SIZE &&
                               host_read(stepper, slot, true, &word) &&
                               image_find(stepper->copy->image, word, stepper->copy->time);
    return 0;
}

STEPPER_INLINE uint32_t host_table_word(struct stepper *stepper, uint32_t index)
{
    return unwind_table_word(stepper->table, index);
}

static void look_up(struct stepper *stepper, uint64_t address, struct cached_rule *cached)
{
    const struct mapping *mapping = image_find(stepper->copy->image, address, stepper->copy->time);
    struct frame frame = mapping_frame(mapping, address, false);
    *cached = (struct cached_rule){address,      stepper->image_version, NULL,
                                   frame.offset, frame.binary,           {.kind = RULE_UNMAPPED}};
    if (mapping)
        cached->table = table_store_get(stepper->walker->tables, frame.binary, &cached->rule);
    if (cached->table)
        cached->rule = unwind_table_find(cached->table, frame.offset);
}

STEPPER_INLINE const struct rule *host_rule(struct stepper *stepper, uint64_t address)
{
    struct cached_rule *cached =
        &stepper->walker->cache[hash_u64(address ^ stepper->image_version << 48) % CACHE_SIZE];
    if (cached->address != address || cached->image_version != stepper->image_version)
        look_up(stepper, address, cached);
    stepper->current = cached;
    stepper->table = cached->table;
    return &cached->rule;
}

STEPPER_INLINE void host_emit(struct stepper *stepper, bool is_return)
{
    const struct cached_rule *current = stepper->current;
    stepper->frames[stepper->walk.depth] = (struct frame){
        current->offset + (stepper->walk.pc - current->address), current->binary, is_return};
}

STEPPER_INLINE uint64_t host_true_return(struct stepper *stepper, uint64_t slot, uint64_t address)
{
    (void)stepper, (void)slot;
    return address;
}

struct rule unwind_table_find(const struct unwind_table *table, uint64_t offset)
{
    struct stepper stepper;
    stepper.table = table;
    search_table(&stepper, offset);
    return stepper.walk.found.rule;
}

struct copy_walker *copy_walker_new(struct table_store *tables)
{
    struct copy_walker *walker = calloc(1, sizeof(*walker));
    if (walker)
        walker->tables = tables;
    return walker;
}

void copy_walker_free(struct copy_walker *walker)
{
    free(walker);
}

/* Returns the registers that the copy has. */
static uint32_t load_registers(const struct stack_copy *copy, struct walk *walk)
{
    /* By perf's numbering, in which the flags and segment registers come between these. */
    static const uint8_t numbers[24] = {
        REGISTER_AX,    REGISTER_BX,    REGISTER_CX,    REGISTER_DX,    REGISTER_SI,
        REGISTER_DI,    REGISTER_BP,    REGISTER_SP,    REGISTER_IP,    REGISTER_COUNT,
        REGISTER_COUNT, REGISTER_COUNT, REGISTER_COUNT, REGISTER_COUNT, REGISTER_COUNT,
        REGISTER_COUNT, REGISTER_R8,    REGISTER_R9,    REGISTER_R10,   REGISTER_R11,
        REGISTER_R12,   REGISTER_R13,   REGISTER_R14,   REGISTER_R15,
    };
    const uint8_t *next = copy->registers;
    uint32_t known = 0;
    for (unsigned bit = 0; bit < ARRAY_SIZE(numbers); bit++) {
        if (!(copy->register_mask >> bit & 1))
            continue;
        if (numbers[bit] != REGISTER_COUNT) {
            memcpy(&walk->registers[numbers[bit]], next, WORD_SIZE);
            known |= 1U << numbers[bit];
        }
        next += WORD_SIZE;
    }
    return known;
}

static enum stack_status explain(const struct stepper *stepper, enum stack_status status)
{
    if (status == STACK_COMPLETE && stepper->may_lack_frame)
        return STACK_FRAME_POINTER;
    if (status == STACK_BAD_RETURN_ADDRESS && stepper->walk.pc == USUAL_UPROBES_PAGE)
        return STACK_URETPROBE;
    bool was_on_stack = status == STACK_UNREADABLE ||
                        (status == STACK_NO_UNWIND_INFO && stepper->missed < USUAL_STACK_SIZE);
    return stepper->missed && was_on_stack ? STACK_COPY_TOO_SHORT : status;
}

enum stack_status copy_walk(struct copy_walker *walker, const struct stack_copy *copy,
                            struct frame *frames, uint32_t capacity, uint32_t *depth)
{
    *depth = 0;
    if (copy->abi == PERF_SAMPLE_REGS_ABI_NONE)
        return STACK_KERNEL_ONLY;
    struct stepper stepper = {.walker = walker, .copy = copy, .frames = frames};
    struct walk *walk = &stepper.walk;
    uint32_t known = load_registers(copy, walk);
    if (~known & (1U << REGISTER_IP | 1U << REGISTER_SP))
        return STACK_NOT_RECORDED;
    walk_begin(walk, known, capacity);
    stepper.stack_start = walk->registers[REGISTER_SP];
    stepper.image_version = image_version(copy->image, copy->time);
    enum stack_status status = STACK_UNSUPPORTED_ABI;
    if (copy->abi == PERF_SAMPLE_REGS_ABI_64) {
        while (copy->image && step(&stepper))
            continue;
        status = copy->image ? walk->status : STACK_UNKNOWN_MAPPINGS;
    }
    *depth = walk->depth;
    /* The sampled instruction comes from a register, so it is kept wherever it points. */
    if (!*depth && capacity)
        frames[(*depth)++] =
            mapping_frame(image_find(copy->image, walk->pc, copy->time), walk->pc, false);
    return explain(&stepper, status);
}
