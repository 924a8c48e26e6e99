/* The stepper's host in the kernel: reads the live stack or a parked one, and finds rules. */
#pragma once

#include "capture/bpf/maps.h"

#define STEPPER_FUNCTION SEPARATE
#define STEPPER_ASSUME(pointer)                                                                    \
    if (!(pointer))                                                                                \
    return 0
#include "unwind/stepper.h"

/* Callers' frames lie above an address, but the registers that its own frame saved lie below. */
#define WINDOW_LEAD 64
/* An older verifier goes through each of them at every start. */
#define ORDINARY_FRAMES_AT_ONCE 12

INLINE struct block *block_at(uint32_t place)
{
    uint32_t index = (place & ((1U << SHARD_BITS) - 1)) / BLOCK_WORDS;
    if (place >> SHARD_BITS == 0)
        return array_at(&first_shard, index);
    void *shard = array_at(&shards, place >> SHARD_BITS);
    return shard ? array_at(shard, index) : NULL;
}

SEPARATE int arena_word(uint32_t place)
{
    struct block *block = block_at(place);
    return block ? block->words[place % BLOCK_WORDS] : 0;
}

STEPPER_INLINE uint32_t host_table_word(struct stepper *stepper, uint32_t index)
{
    return arena_word(stepper->table + index);
}

INLINE struct layout_entry *layout_entry_at(uint64_t layout, uint32_t index)
{
    uint32_t place = (uint32_t)layout + index * WORDS_IN(struct layout_entry);
    struct block *block = block_at(place);
    uint32_t aligned = place & (BLOCK_WORDS - WORDS_IN(struct layout_entry));
    if (!block)
        return NULL;
    BOUND(block); /* or the compiler adds to it before the check, which the verifier refuses */
    return (struct layout_entry *)&block->words[aligned];
}

/* `candidate` if that entry starts at or below the address, else `found`. */
SEPARATE int closer_mapping(uint64_t layout, uint64_t address, uint32_t count, uint32_t found,
                            uint32_t stride)
{
    struct layout_entry *entry =
        found + stride <= count ? layout_entry_at(layout, found + stride) : NULL;
    return entry && entry->start <= address ? found + stride : found;
}

/* The index of the entry that holds an address, or 0. */
SEPARATE int find_mapping(uint64_t layout, uint64_t address)
{
    struct layout_entry *entry = (uint32_t)layout ? layout_entry_at(layout, 0) : NULL;
    if (!entry)
        return 0;
    uint32_t count = entry->count, found = 0;
    for (uint32_t stride = (MAX_LAYOUT_ENTRIES + 1) / 2; stride; stride >>= 1)
        if (stride <= count)
            found = closer_mapping(layout, address, count, found, stride);
    entry = layout_entry_at(layout, found);
    return entry && address < entry->end ? found : 0;
}

/* Leaves the rule in walk.found, and its table as the current one. */
SEPARATE int look_up_rule(struct stepper *stepper, uint64_t address)
{
    STEPPER_ASSUME(stepper);
    struct rule *rule = &stepper->walk.found.rule;
    uint32_t index = find_mapping(stepper->layout, address);
    struct layout_entry *mapping = index ? layout_entry_at(stepper->layout, index) : NULL;
    *rule = (struct rule){.kind = mapping ? RULE_NONE : RULE_UNMAPPED};
    if (!mapping || !mapping->binary)
        return 0;
    uint32_t binary = mapping->binary;
    struct loaded_table *table = bpf_map_lookup_elem(&tables, &binary);
    if (!table) {
        stepper->wanted_binary = binary;
        rule->kind = RULE_WAIT;
        return 0;
    }
    *rule = table->instead;
    stepper->table = table->place;
    return table->place ? search_table(stepper, address - mapping->start + mapping->offset) : 0;
}

INLINE struct cached_rule *cache_entry_for(struct stepper *stepper, uint64_t address, uint64_t tag)
{
    struct cached_rule *cached =
        &stepper->cache[(address + tag) * 0x9e3779b97f4a7c15ULL >> (64 - RULE_CACHE_BITS)];
    OPAQUE(cached); /* or each field's address is worked out anew */
    return cached;
}

STEPPER_INLINE const struct rule *host_rule(struct stepper *stepper, uint64_t address)
{
    uint64_t tag = stepper->cache_tag;
    struct cached_rule *cached = cache_entry_for(stepper, address, tag);
    if (cached->address != address || cached->tag != tag) {
        look_up_rule(stepper, address);
        cached->rule = stepper->walk.found.rule;
        cached->table = stepper->table;
        cached->address = address;
        cached->tag = cached->rule.kind == RULE_WAIT ? 0 : tag;
    }
    stepper->table = cached->table;
    return &cached->rule;
}

/* The index in `parking` of the copy of a page, or -1. */
SEPARATE int find_parked_page(struct stepper *stepper, uint64_t page_number)
{
    STEPPER_ASSUME(stepper);
    for (uint32_t i = 0; i < MAX_PARKED_PAGES && i < stepper->origin.page_count; i++)
        if (stepper->origin.pages[i] >> PARKED_INDEX_BITS == page_number)
            return stepper->origin.pages[i] & ((1U << PARKED_INDEX_BITS) - 1);
    stepper->missed_page = true;
    return -1;
}

/* With a subscript, clang would take the word to be unaligned and load it byte by byte. */
INLINE uint64_t word_at_offset(struct stepper *stepper, uint64_t into)
{
    BOUND(into);
    const void *word = stepper->window + into % PAGE_BYTES;
    return *(const uint64_t *)word;
}

/* Reads a word that is outside the window into stray_word, moving the window unless it is stray. */
SEPARATE int read_beyond_window(struct stepper *stepper, uint64_t address, uint32_t is_stray)
{
    STEPPER_ASSUME(stepper);
    uint64_t into_page = address % PAGE_BYTES;
    bool straddles = into_page > PAGE_BYTES - WORD_SIZE;
    if (stepper->is_parked) {
        union parking_page *page = parking_page_at(find_parked_page(stepper, address / PAGE_BYTES));
        return page && !straddles &&
               !bpf_probe_read_kernel(&stepper->stray_word, WORD_SIZE, page->stack + into_page);
    }
    if (is_stray || straddles)
        return !bpf_probe_read_user(&stepper->stray_word, WORD_SIZE, (void *)address);
    uint64_t lead = into_page < WINDOW_LEAD ? into_page : WINDOW_LEAD;
    uint64_t size = PAGE_BYTES - into_page + lead;
    stepper->window_size = 0;
    BOUND(size);
    BOUND(lead);
    if (size > PAGE_BYTES || lead > WINDOW_LEAD ||
        bpf_probe_read_user(stepper->window, size, (void *)(address - lead)))
        return false;
    stepper->window_start = address - lead;
    stepper->window_size = size - (WORD_SIZE - 1);
    stepper->stray_word = word_at_offset(stepper, lead);
    return true;
}

STEPPER_INLINE bool host_read(struct stepper *stepper, uint64_t address, bool is_stray,
                              uint64_t *word)
{
    uint64_t into = address - stepper->window_start;
    if (__builtin_expect(into < stepper->window_size, 1)) {
        *word = word_at_offset(stepper, into);
        return true;
    }
    bool is_read = read_beyond_window(stepper, address, is_stray);
    *word = stepper->stray_word;
    return is_read;
}

/* A stub that makes no frame, as HotSpot's for virtual calls, is stepped as if at its return. */
INLINE uint64_t read_code(const uint64_t *registers, uint64_t address)
{
    uint64_t code = 0;
    if (is_in_frameless_stub(address, registers[REGISTER_SP]))
        return RETURN;
    if (bpf_probe_read_user(&code, sizeof(code), (void *)address))
        bpf_probe_read_user(&code, 1, (void *)address);
    return code;
}

STEPPER_INLINE uint64_t host_code(struct stepper *stepper)
{
    if (!stepper->is_parked)
        return read_code(stepper->walk.registers, stepper->walk.pc);
    return stepper->walk.depth == 1 ? stepper->origin.code : 0;
}

STEPPER_INLINE void host_emit(struct stepper *stepper, bool is_return)
{
    uint64_t index = stepper->first_frame + stepper->walk.depth;
    BOUND(index);
    if (index < RECORD_WORDS)
        stepper->record.words[index] = stepper->walk.pc | (is_return ? 0 : FRAME_IS_EXACT);
}

/* Leaves the original return address in stray_word; else the trampoline's, whose rule stops. */
SEPARATE int undo_hijack(struct stepper *stepper, uint64_t slot)
{
    STEPPER_ASSUME(stepper);
    stepper->stray_word = stepper->origin.trampoline + 1;
    for (uint32_t i = 0; i < MAX_HIJACKED; i++) {
        if (stepper->origin.hijacked[i].slot == slot) {
            stepper->stray_word = stepper->origin.hijacked[i].address;
            break;
        }
    }
    return 0;
}

STEPPER_INLINE uint64_t host_true_return(struct stepper *stepper, uint64_t slot, uint64_t address)
{
    if (__builtin_expect(address != stepper->origin.trampoline, 1) || !address)
        return address;
    undo_hijack(stepper, slot);
    return stepper->stray_word;
}

SEPARATE int step_once(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    return step(stepper);
}

/* 0 if the word is outside the window. */
INLINE uint64_t word_at_address(struct stepper *stepper, uint64_t address)
{
    uint64_t into = address - stepper->window_start;
    return into < stepper->window_size ? word_at_offset(stepper, into) : 0;
}

/*
 * Does what step() would for a run of ordinary frames, and stops before anything else. It spares
 * them a call each, which costs more than the step where the kernel guards its returns.
 */
SEPARATE int step_over_ordinary_frames(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    if (walk->reached_by != REACHED_BY_RULE || !walk->follows_only_bp)
        return 0;
    for (unsigned count = 0; count < ORDINARY_FRAMES_AT_ONCE; count++) {
        uint64_t address = walk->pc - 1, sp = walk->registers[REGISTER_SP], cfa = sp;
        const struct cached_rule *cached = cache_entry_for(stepper, address, stepper->cache_tag);
        uint64_t misfit = (cached->address ^ address) | (cached->tag ^ stepper->cache_tag) |
                          (cached->rule.kind ^ RULE_SIMPLE);
        OPAQUE(misfit);
        if (misfit || walk->depth >= walk->max_depth)
            break;
        if (cached->rule.cfa_register != REGISTER_SP &&
            (cached->rule.cfa_register != REGISTER_BP ||
             !(cfa = word_at_address(stepper, walk->saved_at[REGISTER_BP]))))
            break;
        cfa += cached->rule.operand;
        uint64_t caller = word_at_address(stepper, cfa - WORD_SIZE);
        if (!caller || caller == stepper->origin.trampoline || cfa == sp)
            break;
        host_emit(stepper, true);
        walk->depth++;
        note_saved_register(walk, &cached->rule, SAVED_BP, cfa);
        walk->known &= 1U << REGISTER_BP | 1U << REGISTER_SP;
        walk->pc = caller;
        walk->registers[REGISTER_SP] = cfa;
    }
    return 0;
}

struct walk_context {
    struct stepper *stepper;
};

/* Leaves only the sampled instruction as the user stack. */
INLINE void keep_innermost(struct stepper *stepper, enum stack_status status)
{
    stepper->first_frame = record_words_before_user(&stepper->record.head);
    stepper->walk.pc = stepper->origin.registers[REGISTER_IP];
    stepper->walk.depth = 0;
    host_emit(stepper, stepper->origin.reached_by != REACHED_BY_INTERRUPT);
    stepper->record.head.user_depth = 1;
    stepper->record.head.status = status;
}

SEPARATE int start_at_origin(struct stepper *stepper, uint32_t follows_only_bp)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    for (uint32_t number = 0; number < REGISTER_COUNT; number++)
        walk->registers[number] = stepper->origin.registers[number];
    walk_begin(walk, ALL_REGISTERS, settings.max_depth);
    walk->reached_by = stepper->origin.reached_by;
    stepper->cache_tag = stepper->layout >> 32 | (uint64_t)settings.table_epoch << 32;
    walk->follows_only_bp = follows_only_bp;
    stepper->missed_page = false;
    stepper->window_size = 0;
    stepper->first_frame = record_words_before_user(&stepper->record.head);
    return 0;
}

/* Few stacks need a register other than rbp. Those that turn out to are walked a second time. */
INLINE long step_in_loop(uint32_t index, struct walk_context *context)
{
    (void)index;
    struct stepper *stepper = context->stepper;
    if (step_once(stepper))
        return 0;
    const struct walk *walk = &stepper->walk;
    bool lacks_a_register =
        walk->status == STACK_UNSUPPORTED_RULE || !(walk->known >> REGISTER_BP & 1);
    if (!lacks_a_register || !walk->follows_only_bp)
        return 1;
    start_at_origin(stepper, false);
    return 0;
}

static long step_in_live_loop(uint32_t index, struct walk_context *context)
{
    step_over_ordinary_frames(context->stepper);
    return step_in_loop(index, context);
}

SEPARATE int conclude_walk(struct stepper *stepper)
{
    STEPPER_ASSUME(stepper);
    struct walk *walk = &stepper->walk;
    struct record_head *head = &stepper->record.head;
    head->user_depth = walk->depth;
    head->status = walk->status;
    if (walk->status == STACK_UNREADABLE && stepper->missed_page)
        head->status = stepper->origin.missing_page_status;
    if (walk->pc - stepper->origin.trampoline < PAGE_BYTES && stepper->origin.trampoline)
        head->status = STACK_URETPROBE;
    if (!walk->depth)
        keep_innermost(stepper, head->status);
    return !walk->is_waiting;
}

/*
 * Walks from `origin` into the record; false if a table has yet to be loaded. Calls may nest eight
 * deep on Linux 6.1, and a parked read for a general rule takes six from the loop's body on.
 */
INLINE bool walk_stack(struct stepper *stepper, uint64_t layout, bool is_parked)
{
    struct walk_context context = {stepper};
    stepper->layout = layout;
    stepper->is_parked = is_parked;
    start_at_origin(stepper, true);
    bpf_loop(2 * (MAX_USER_FRAMES + 1), is_parked ? step_in_loop : step_in_live_loop, &context, 0);
    return conclude_walk(stepper);
}
