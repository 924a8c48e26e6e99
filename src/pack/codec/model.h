/*
 * What the encoder and the decoder both know at each point in a block. Everything in this file is
 * part of the format: a change needs a new version.
 */
#pragma once

#include "pack/codec/integers.h"
#include "pack/codec/shape.h"

/* The columns of a lane. */
enum {
    COLUMN_CODES,
    COLUMN_COUNTS,
    COLUMN_BYTES,
    COLUMN_RECENT,
    COLUMN_INDEX_LOW,
    COLUMN_INDEX_HIGH,
    COLUMN_DIGITS, /* one for each of a number's first bytes, and the last for the rest */
    LANE_COLUMNS = COLUMN_DIGITS + 4
};

/* The columns of a block. */
enum {
    BLOCK_CONTENTS,
    BLOCK_ITEMS,
    BLOCK_LANES,
    MAX_COLUMNS = BLOCK_LANES + MAX_LANES * LANE_COLUMNS
};

#define CACHE_LINE 64

#define RANKS 4
#define BASES 4
#define REGION_BITS 6
#define CONTEXT_BITS 15
#define CODE_PAGE_BITS 12
#define MEMORY_BITS 21
#define MAX_ARRAY_WORDS 8192
#define PLACE_LOOKBACK 16

/* How one or more words are known. */
enum {
    CODE_SAME = 0, /* plus the length of the run less one */
    CODE_LONG_SAME = 63,
    CODE_COPY = 64,
    CODE_IP = 65,
    CODE_RECENT = 66,
    CODE_KNOWN = 67,
    CODE_AT_PLACE = 68,                        /* plus the rank */
    CODE_FOLLOWER = CODE_AT_PLACE + RANKS,     /* plus the rank */
    CODE_NEAR_BASE = CODE_FOLLOWER + RANKS,    /* plus the base */
    CODE_NEAR_REGION = CODE_NEAR_BASE + BASES, /* plus the region */
    CODE_LIMIT = CODE_NEAR_REGION + (1 << REGION_BITS)
};

struct model {
    uint64_t previous, ip, thread, stack_pointer, distance;
    /* The last code address and the words since: in a stack, one slot of one function's frame. */
    uint64_t place;
    uint64_t last[MAX_LANES];
    uint64_t regions[1 << REGION_BITS];
    uint8_t recent_count;
    uint64_t recent[UINT8_MAX + 1];
    uint16_t known_count;
    uint64_t known[UINT16_MAX + 1];
    uint64_t code_pages[1 << CODE_PAGE_BITS];
    _Alignas(CACHE_LINE) uint64_t at_place[1 << CONTEXT_BITS][RANKS];
    uint64_t followers[1 << CONTEXT_BITS][RANKS];
    uint8_t memory[(1 << MEMORY_BITS) + MAX_ARRAY_WORDS * WORD];
};

/* The words last seen in the two present contexts, the latest first. */
struct guesses {
    uint64_t *at_place, *followers;
};

static inline uint64_t hash_bits(uint64_t value, unsigned bits)
{
    return value * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static inline uint64_t hash_in_lane(uint64_t value, unsigned lane, unsigned bits)
{
    return hash_bits(value + ((uint64_t)lane << 48), bits);
}

static inline unsigned region_of(uint64_t word)
{
    return hash_bits(word >> 24, REGION_BITS);
}

static inline uint64_t code_page_of(uint64_t word)
{
    return word >> 18;
}

static inline void model_set_ip(struct model *model, uint64_t ip)
{
    model->ip = ip;
    model->code_pages[hash_bits(code_page_of(ip), CODE_PAGE_BITS)] = code_page_of(ip);
}

static inline bool model_is_code(const struct model *model, uint64_t word)
{
    uint64_t page = code_page_of(word);
    return (page != 0) & (model->code_pages[hash_bits(page, CODE_PAGE_BITS)] == page);
}

/* Returns where the thread's earlier words at `address` in this lane are remembered. */
static inline uint8_t *model_start_array(struct model *model, unsigned lane, uint64_t address)
{
    model->place = model->ip << 8;
    uint64_t start = hash_in_lane(model->thread, lane, MEMORY_BITS);
    return model->memory + (start + address) % (1 << MEMORY_BITS);
}

/* Before a field of one word that depends on the lane's last. Returns that. */
static inline uint64_t model_start_lone_word(struct model *model, unsigned lane)
{
    model->place = 0;
    return model->previous = model->last[lane];
}

static inline uint64_t *model_at_place(struct model *model, unsigned lane, uint64_t place)
{
    return model->at_place[hash_in_lane(place, lane, CONTEXT_BITS)];
}

static inline uint64_t *model_followers(struct model *model, unsigned lane, uint64_t word)
{
    return model->followers[hash_in_lane(word, lane, CONTEXT_BITS)];
}

static inline struct guesses model_guess(struct model *model, unsigned lane)
{
    return (struct guesses){model_at_place(model, lane, model->place),
                            model_followers(model, lane, model->previous)};
}

static inline uint64_t model_base(const struct model *model, struct guesses guesses, uint64_t old,
                                  unsigned base)
{
    const uint64_t bases[BASES] = {old, model->previous, guesses.at_place[0], model->stack_pointer};
    return bases[base];
}

/* RANKS if the word is missing. */
static inline unsigned rank_of(const uint64_t *words, uint64_t word)
{
    unsigned found = 1U << RANKS;
    for (unsigned rank = 0; rank < RANKS; rank++)
        found |= (unsigned)(words[rank] == word) << rank;
    return __builtin_ctz(found);
}

static inline void move_to_front(uint64_t *words, uint64_t word)
{
    unsigned rank = rank_of(words, word);
    for (unsigned i = RANKS - 1; i; i--)
        words[i] = words[i - (i <= rank)];
    words[0] = word;
}

/* For a word that had to be spelled out, before model_learn. */
static inline void model_learn_new(struct model *model, uint64_t word)
{
    model->known[model->known_count++] = word;
    model->regions[region_of(word)] = word;
}

static inline uint64_t model_place_after(const struct model *model, uint64_t word)
{
    return model_is_code(model, word) ? word << 8 : model->place + 1;
}

/* For every word outside runs and copies. */
static inline void model_learn(struct model *model, struct guesses guesses, uint64_t word)
{
    move_to_front(guesses.at_place, word);
    move_to_front(guesses.followers, word);
    model->recent[model->recent_count++] = word;
    model->place = model_place_after(model, word);
    model->previous = word;
}

/* For the `count` words of a run or a copy that end at `end`. */
static inline void model_skip(struct model *model, const uint8_t *end, size_t count,
                              bool big_endian)
{
    model->previous = load64(end - WORD, big_endian);
    model->place += count;
    for (size_t since = 0; since < MIN(count, PLACE_LOOKBACK); since++) {
        uint64_t word = load64(end - (since + 1) * WORD, big_endian);
        if (model_is_code(model, word)) {
            model->place = (word << 8) + since;
            return;
        }
    }
}
