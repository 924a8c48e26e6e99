#include "inprocess/sampler/own_walker.h"

#include "base/clock.h"
#include "inprocess/sampler/frameless.h"
#include "inprocess/sampler/loaded_code.h"
#include "inprocess/sampler/own_memory.h"
#include "unwind/walk.h"

#define CACHE_SIZE 4096
#define MAX_GENERAL_RULES 128
#define WINDOW_SIZE 2048ULL
#define RETURN 0xc3
/* How long generated code is believed to stay executable. */
#define GENERATED_CODE_LIFE NS_PER_SECOND
/* After a search of the mappings in vain, none is made for so many times as long. */
#define SEARCH_BACKOFF 50

struct region {
    uint64_t checked_in; /* the last walk that found it still there */
    uint64_t expires;    /* 0 for code from the dynamic linker */
    uint64_t inode;      /* for other code */
    struct loaded_code code;
};

struct cached_rule {
    uint64_t address;
    struct rule rule;
    uint32_t region;
};

struct stepper {
    struct walk walk;
    uint64_t direct_start, direct_size; /* of the words that can be read without a check */
    uint64_t *frames;
    uint64_t region_number; /* of the current frame */
    uint64_t walk_number, now;
    bool has_guessed; /* by following a frame pointer */
    bool is_full, is_refused;
    uint32_t region_count, general_count;
    uint64_t next_search;
    struct region_listener listener;
    struct stack_extent stack;
    uint64_t window_address; /* 0 if the window is empty */
    struct cached_rule uncached;

    struct region regions[MAX_REGIONS];
    struct cached_rule cache[CACHE_SIZE];
    struct general_rule generals[MAX_GENERAL_RULES];
    uint8_t window[WINDOW_SIZE];
    struct region_message description;
    struct maps_reader maps;
};

struct own_walker {
    struct stepper stepper;
};

#include "unwind/stepper.h"

#define COLD __attribute__((noinline, cold))

/* For fibers, alternate signal stacks and bad pointers. */
COLD static bool read_elsewhere(struct stepper *stepper, uint64_t address, uint64_t *word)
{
    uint64_t start = address & -WINDOW_SIZE;
    if (!start || address - start > WINDOW_SIZE - WORD_SIZE)
        return peek(word, address, WORD_SIZE);
    if (start != stepper->window_address) {
        stepper->window_address = peek(stepper->window, start, WINDOW_SIZE) ? start : 0;
        if (!stepper->window_address)
            return false;
    }
    memcpy(word, stepper->window + (address - start), WORD_SIZE);
    return true;
}

/* A sanitizer would object to the parts of frames that belong to no variable. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static inline uint64_t
load_word(uint64_t address)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    return *(const any_word *)address;
}

STEPPER_INLINE bool host_read(struct stepper *stepper, uint64_t address, bool is_stray,
                              uint64_t *word)
{
    (void)is_stray;
    uint64_t copy = 0;
    bool is_direct = address - stepper->direct_start < stepper->direct_size;
    if (UNLIKELY(!is_direct) && !read_elsewhere(stepper, address, &copy))
        return false;
    *word = is_direct ? load_word(address) : copy;
    return true;
}

/* Code that makes no frame is stepped as if at its return. */
STEPPER_INLINE uint64_t host_code(struct stepper *stepper)
{
    uint64_t code = 0, pc = stepper->walk.pc, top;
    bool is_generated = stepper->regions[stepper->region_number].expires;
    if ((!is_generated && is_in_plt_entry(pc)) ||
        (host_read(stepper, stepper->walk.registers[REGISTER_SP], true, &top) &&
         is_in_frameless_callee(pc, top)))
        return RETURN;
    peek_up_to(&code, pc, sizeof(code));
    return code;
}

STEPPER_INLINE uint32_t host_table_word(struct stepper *stepper, uint32_t index)
{
    uint32_t word = 0;
    if (index < MAX_GENERAL_RULES * WORDS_IN(struct general_rule))
        memcpy(&word, (const uint8_t *)stepper->generals + index * sizeof(word), sizeof(word));
    return word;
}

STEPPER_INLINE void host_emit(struct stepper *stepper, bool is_return)
{
    stepper->frames[stepper->walk.depth] =
        pack_frame(stepper->walk.pc, stepper->region_number, is_return);
}

STEPPER_INLINE uint64_t host_true_return(struct stepper *stepper, uint64_t slot, uint64_t address)
{
    (void)stepper, (void)slot;
    return address;
}

static bool find_generated_code(struct stepper *stepper, uint64_t address)
{
    bool is_executable = false;
    if (stepper->walk.depth && stepper->now < stepper->next_search)
        return false;
    uint64_t started = clock_now();
    if (find_own_mapping(&stepper->maps, address, &stepper->description, &is_executable) &&
        is_executable) {
        stepper->description.build_id = (struct build_id){0};
        return true;
    }
    stepper->next_search = started + (clock_now() - started) * SEARCH_BACKOFF;
    return false;
}

static bool is_current(struct stepper *stepper, struct region *region, uint64_t address,
                       const struct object_identity *object)
{
    if (address < region->code.start || address >= region->code.end)
        return false;
    bool is_same = loaded_code_is_in(&region->code, object);
    if (is_same && region->expires && region->expires < stepper->now) {
        is_same = find_generated_code(stepper, address) &&
                  stepper->description.start == region->code.start &&
                  stepper->description.end == region->code.end &&
                  stepper->description.inode == region->inode;
        region->expires = stepper->now + GENERATED_CODE_LIFE;
    }
    if (!is_same)
        region->code.end = 0;
    /* A library may take the place of a part of generated code, so each address is checked. */
    else if (!region->expires)
        region->checked_in = region->code.is_permanent ? UINT64_MAX : stepper->walk_number;
    return is_same;
}

/* Gives 0 if the address is not in code, or if the walk has to end. */
static uint32_t add_region(struct stepper *stepper, uint64_t address,
                           const struct object_identity *object)
{
    struct region_message *description = &stepper->description;
    struct region region = {0};
    if (!object->link_map ||
        !loaded_code_describe(object, address, &stepper->maps, &region.code, description)) {
        if (!find_generated_code(stepper, address))
            return 0;
        region.code = (struct loaded_code){description->start, description->end, *object};
        region.expires = stepper->now + GENERATED_CODE_LIFE;
        region.inode = description->inode;
    }
    description->number = stepper->region_count + 1;
    stepper->is_full |= description->number == MAX_REGIONS;
    if (stepper->is_full)
        return 0;
    stepper->is_refused = !stepper->listener.announce(stepper->listener.context, description);
    if (stepper->is_refused)
        return 0;
    stepper->regions[++stepper->region_count] = region;
    return stepper->region_count;
}

static struct rule find_rule(struct stepper *stepper, const struct region *region, uint64_t address)
{
    struct general_rule general;
    struct rule rule = loaded_code_rule(&region->code, address, &general);
    if (rule.kind != RULE_GENERAL && rule.kind != RULE_SIGNAL)
        return rule;
    uint32_t index = 0;
    while (index < stepper->general_count &&
           memcmp(&stepper->generals[index], &general, sizeof(general)) != 0)
        index++;
    stepper->is_full |= index == MAX_GENERAL_RULES;
    if (stepper->is_full)
        return (struct rule){STACK_TABLE_SPACE, RULE_STOP};
    if (index == stepper->general_count)
        stepper->generals[stepper->general_count++] = general;
    rule.operand = (int32_t)(index * WORDS_IN(general));
    return rule;
}

/* An address is cached in its own slot or its twin. The hash is a return address's low bits. */
static inline struct cached_rule *slot_of(struct stepper *stepper, uint64_t address, unsigned twin)
{
    return &stepper->cache[((address + 1) % CACHE_SIZE) ^ twin];
}

__attribute__((noinline)) static const struct cached_rule *look_up(struct stepper *stepper,
                                                                   uint64_t address)
{
    struct cached_rule *own = slot_of(stepper, address, 0), *twin = slot_of(stepper, address, 1);
    struct cached_rule *hit = own->address == address    ? own
                              : twin->address == address ? twin
                                                         : NULL;
    if (hit && stepper->regions[hit->region].checked_in >= stepper->walk_number)
        return hit;
    struct object_identity object = object_at(address, stepper->has_guessed);
    if (hit && is_current(stepper, &stepper->regions[hit->region], address, &object))
        return hit;

    uint32_t number = stepper->region_count;
    while (number && !is_current(stepper, &stepper->regions[number], address, &object))
        number--;
    if (!number && !(number = add_region(stepper, address, &object))) {
        stepper->uncached = (struct cached_rule){.rule.kind = RULE_UNMAPPED};
        return &stepper->uncached;
    }
    if (!hit && own->address)
        *twin = *own;
    hit = hit ?: own;
    *hit = (struct cached_rule){address, find_rule(stepper, &stepper->regions[number], address),
                                number};
    return hit;
}

STEPPER_INLINE const struct rule *host_rule(struct stepper *stepper, uint64_t address)
{
    const struct cached_rule *cached = slot_of(stepper, address, 0);
    if (UNLIKELY(cached->address != address ||
                 stepper->regions[cached->region].checked_in < stepper->walk_number))
        cached = look_up(stepper, address);
    if (UNLIKELY(cached->rule.kind == RULE_NONE))
        stepper->has_guessed = true;
    stepper->region_number = cached->region;
    return &cached->rule;
}

/*
 * Does what step() would for a run of cached, simple rules, but with its state in the processor's
 * registers: it follows only rsp and rbp, and gives up the others, which few rules need.
 */
static inline void skim(struct stepper *stepper)
{
    struct walk *walk = &stepper->walk;
    if (walk->reached_by == REACHED_BY_INTERRUPT)
        return;
    const uint64_t start = stepper->direct_start, size = stepper->direct_size;
    uint64_t pc = walk->pc, sp = walk->registers[REGISTER_SP];
    uint64_t bp_slot = walk->saved_at[REGISTER_BP];
    uint64_t *const first = stepper->frames + walk->depth, *frame = first;
    for (const uint64_t *end = stepper->frames + walk->max_depth; frame < end; frame++) {
        const struct cached_rule *cached = slot_of(stepper, pc - 1, 0);
        if (UNLIKELY(cached->address != pc - 1 || cached->rule.kind != RULE_SIMPLE ||
                     stepper->regions[cached->region].checked_in < stepper->walk_number))
            break;
        uint64_t cfa = sp;
        if (cached->rule.cfa_register != REGISTER_SP) {
            if (cached->rule.cfa_register != REGISTER_BP || bp_slot - start >= size)
                break;
            cfa = load_word(bp_slot);
        }
        cfa += cached->rule.operand;
        if (UNLIKELY(cfa - WORD_SIZE - start >= size || cfa == sp))
            break;
        uint64_t caller = load_word(cfa - WORD_SIZE), bp_below = cached->rule.saved[SAVED_BP];
        if (UNLIKELY(!caller))
            break;
        *frame = pack_frame(pc, cached->region, true);
        bp_slot = bp_below ? cfa - bp_below * WORD_SIZE : bp_slot;
        pc = caller;
        sp = cfa;
    }
    if (frame == first)
        return;
    walk->depth += frame - first;
    walk->pc = pc;
    walk->reached_by = REACHED_BY_RULE;
    walk->registers[REGISTER_SP] = sp;
    walk->known &= 1U << REGISTER_SP | 1U << REGISTER_BP;
#pragma GCC unroll 6
    for (unsigned i = 0; i < CALLEE_SAVED_COUNT; i++)
        walk->saved_at[callee_saved_register(i)] = 0;
    walk->saved_at[REGISTER_BP] = bp_slot;
}

size_t own_walker_size(void)
{
    return sizeof(struct own_walker);
}

struct own_walker *own_walker_place(void *memory, bool is_first_thread,
                                    struct region_listener listener)
{
    struct own_walker *walker = memory;
    walker->stepper.listener = listener;
    walker->stepper.stack.is_of_first_thread = is_first_thread;
    return walker;
}

static void walk_from(struct stepper *stepper, const mcontext_t *context, uint32_t max_depth,
                      bool skims)
{
    static const uint8_t sources[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    if (UNLIKELY(stepper->is_full)) {
        memset(stepper->cache, 0, sizeof(stepper->cache));
        stepper->region_count = stepper->general_count = 0;
    }
    stepper->is_full = stepper->is_refused = stepper->has_guessed = false;
    stepper->window_address = 0;
    stepper->walk_number++;
#pragma GCC unroll 17
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        stepper->walk.registers[number] = context->gregs[sources[number]];
    walk_begin(&stepper->walk, ALL_REGISTERS, max_depth);
    while (step(stepper))
        if (skims)
            skim(stepper);
}

bool own_walk(struct own_walker *walker, const mcontext_t *registers, uint64_t now,
              struct own_stack *stack)
{
    struct stepper *stepper = &walker->stepper;
    stepper->now = now;
    stepper->frames = stack->frames;
    stepper->direct_start = stack_extent_reach(&stepper->stack, registers->gregs[REG_RSP]);
    uint64_t room = stepper->stack.top - stepper->direct_start;
    stepper->direct_size = room < WORD_SIZE ? 0 : room - WORD_SIZE + 1;
    walk_from(stepper, registers, stack->capacity, true);
    /* The second try has empty tables if those were full, and follows every register. */
    if (UNLIKELY(stepper->is_full || stepper->walk.status == STACK_UNSUPPORTED_RULE ||
                 !(stepper->walk.known >> REGISTER_BP & 1)))
        walk_from(stepper, registers, stack->capacity, false);
    stack->depth = stepper->walk.depth;
    stack->status = stepper->is_full ? STACK_TABLE_SPACE : stepper->walk.status;
    /* The sampled instruction comes from a register, so it is kept wherever it points. */
    if (!stack->depth)
        stack->frames[stack->depth++] = registers->gregs[REG_RIP] & FRAME_ADDRESS_MASK;
    return !stepper->is_refused;
}
