#include "capture/table_arena.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"

/* Keeps a layout's entries from straddling blocks. */
#define GRANULE WORDS_IN(struct layout_entry)
#define USUAL_SHARD_SIZE (16ULL << 20)
/* Far longer than a program runs, even one that is preempted. */
#define SAFE_AGE (10 * NS_PER_SECOND)

struct retired_extent {
    struct extent extent;
    uint64_t time;
};

struct table_arena {
    struct programs *programs;
    uint64_t size, size_limit;
    unsigned shard_count;
    struct {
        uint32_t *words;
        size_t size;
    } shards[MAX_SHARDS];
    VECTOR(struct extent) free; /* by place */
    VECTOR(struct retired_extent) retired;
    uint64_t retired_words;
};

/* The first granule stays out, so that no place is 0 and no free extent spans two shards. */
static void add_shard(struct table_arena *arena, uint32_t *words, size_t size)
{
    unsigned index = arena->shard_count++;
    arena->shards[index].words = words;
    arena->shards[index].size = size;
    arena->size += size;
    table_arena_release(
        arena, (struct extent){index << SHARD_BITS | GRANULE, size / sizeof(uint32_t) - GRANULE});
}

struct table_arena *table_arena_new(struct programs *programs, uint64_t size_limit)
{
    struct table_arena *arena = calloc(1, sizeof(*arena));
    if (!arena)
        return NULL;
    arena->programs = programs;
    arena->size_limit = size_limit;
    add_shard(arena, programs->first_shard,
              MIN(FIRST_SHARD_BLOCKS, size_limit / sizeof(struct block)) * sizeof(struct block));
    return arena;
}

void table_arena_free(struct table_arena *arena)
{
    if (!arena)
        return;
    for (unsigned index = 1; index < arena->shard_count; index++)
        munmap(arena->shards[index].words, arena->shards[index].size);
    vector_free(&arena->free);
    vector_free(&arena->retired);
    free(arena);
}

static bool grow(struct table_arena *arena, uint32_t words)
{
    uint64_t needed = (words + GRANULE + BLOCK_WORDS - 1) / BLOCK_WORDS * sizeof(struct block);
    uint64_t allowed = MIN(arena->size_limit - arena->size, sizeof(uint32_t) << SHARD_BITS);
    uint64_t size =
        MIN(MAX(needed, USUAL_SHARD_SIZE), allowed) / sizeof(struct block) * sizeof(struct block);
    if (size < needed || arena->shard_count == MAX_SHARDS)
        return false;
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
    AUTO_CLOSE int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "shard", sizeof(uint32_t),
                                       sizeof(struct block), size / sizeof(struct block), &options);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    if (bpf_map_update_elem(arena->programs->shards, &arena->shard_count, &fd, BPF_ANY)) {
        munmap(memory, size);
        return false;
    }
    add_shard(arena, memory, size);
    return true;
}

bool table_arena_could_hold(const struct table_arena *arena, size_t size)
{
    uint64_t largest = arena->size_limit - arena->size;
    for (unsigned index = 0; index < arena->shard_count; index++)
        largest = MAX(largest, arena->shards[index].size);
    return size + sizeof(struct block) <= largest;
}

static void release_retired(struct table_arena *arena, uint64_t before)
{
    size_t count = vector_partition_point(&arena->retired, each, each->time < before);
    for (size_t i = 0; i < count; i++) {
        table_arena_release(arena, arena->retired.items[i].extent);
        arena->retired_words -= arena->retired.items[i].extent.words;
    }
    vector_drop_first(&arena->retired, count);
}

void table_arena_collect(struct table_arena *arena)
{
    /* This command waits for an RCU grace period; nohz_full kernels lack it. */
    if (arena->retired.count && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
        usleep(200 * 1000);
    release_retired(arena, UINT64_MAX);
}

static uint32_t take_first_fit(struct table_arena *arena, uint32_t words)
{
    vector_each(hole, &arena->free) {
        if (hole->words < words)
            continue;
        uint32_t place = hole->place;
        hole->place += words;
        hole->words -= words;
        if (!hole->words)
            memmove(hole, hole + 1,
                    (arena->free.items + --arena->free.count - hole) * sizeof(*hole));
        return place;
    }
    return 0;
}

struct extent table_arena_store(struct table_arena *arena, const void *data, size_t size)
{
    uint32_t words = (size / sizeof(uint32_t) + GRANULE - 1) / GRANULE * GRANULE;
    uint32_t place = take_first_fit(arena, words);
    if (!place && arena->retired_words * sizeof(uint32_t) > arena->size / 4) {
        table_arena_collect(arena);
        place = take_first_fit(arena, words);
    }
    if (!place && grow(arena, words))
        place = take_first_fit(arena, words);
    if (place)
        memcpy(arena->shards[place >> SHARD_BITS].words + (place & ((1U << SHARD_BITS) - 1)), data,
               size);
    return (struct extent){place, words};
}

/* Without memory for the lists, an extent is merely not used again. */
void table_arena_release(struct table_arena *arena, struct extent extent)
{
    if (!extent.place || !vector_reserve(&arena->free, arena->free.count + 1))
        return;
    struct extent *holes = arena->free.items;
    size_t first = vector_partition_point(&arena->free, hole, hole->place < extent.place),
           end = first;
    if (end < arena->free.count && holes[end].place == extent.place + extent.words)
        extent.words += holes[end++].words;
    if (first && holes[first - 1].place + holes[first - 1].words == extent.place) {
        first--;
        extent = (struct extent){holes[first].place, holes[first].words + extent.words};
    }
    memmove(holes + first + 1, holes + end, (arena->free.count - end) * sizeof(*holes));
    holes[first] = extent;
    arena->free.count += 1 - (end - first);
}

void table_arena_retire(struct table_arena *arena, struct extent extent)
{
    uint64_t now = clock_now();
    release_retired(arena, now - MIN(now, SAFE_AGE));
    if (extent.place && vector_push(&arena->retired, (struct retired_extent){extent, now}))
        arena->retired_words += extent.words;
}
