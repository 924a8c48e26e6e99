#include "symbols/jit/log.h"

#include <xxhash.h>

#include "base/io.h"
#include "base/map.h"
#include "binary/file_version.h"
#include "model/binary_info.h"
#include "symbols/demangle.h"
#include "symbols/jit/region.h"

#define ADDRESS_LIMIT (1ULL << JIT_VERSION_SHIFT)
#define MAX_CODE_SIZE (1 << 30)
#define BLOCK_SIZE 4096
/* Also the longest line or name. */
#define READ_SIZE (128 << 10)
#define MAX_REGIONS (1 << 19)
#define MAX_MENTIONS (12 << 20)
#define MAX_BLOCKS (2 << 20)
#define MAX_LOADED_REGIONS 1024
#define MAX_MOVES 256
/* How long after its time a sample may still be waiting for its name. */
#define SAMPLE_DELAY (30 * NS_PER_SECOND)
#define HAS_TIMED_CODE (1ULL << 32)

struct block {
    uint64_t position;
    uint64_t time; /* for records that have none: it was written after this */
};

/* That a block has records for a region. */
struct mention {
    uint32_t block;
    uint32_t earlier; /* the region's mention before this one, from 1; or 0 */
};

struct jit_log {
    int fd;
    struct jit_format format;
    uint64_t watched_since;
    struct file_version seen; /* at the last look */
    uint64_t seen_at;
    bool is_caught_up, is_final, is_full;
    uint64_t unread_since; /* 0 until it has first caught up */
    uint64_t position, tail_hash, record_count;
    VECTOR(struct block) blocks;
    VECTOR(struct mention) mentions;
    struct map last_mentions; /* by region; may have HAS_TIMED_CODE added */
    struct map loaded;        /* by region */
    struct buffer text, name, demangled;
};

struct jit_log *jit_log_new(int fd, enum jit_kind kind, uint64_t watched_since)
{
    struct jit_log *log = malloc(sizeof(*log));
    if (log)
        *log = (struct jit_log){fd, {kind}, watched_since};
    else
        close(fd);
    return log;
}

static void unload_regions(struct jit_log *log)
{
    map_each(entry, &log->loaded) {
        struct region *region = entry->pointer;
        vector_free(&region->pieces);
        free(region);
    }
    map_free(&log->loaded);
}

static void forget_records(struct jit_log *log)
{
    unload_regions(log);
    map_free(&log->last_mentions);
    vector_free(&log->blocks);
    vector_free(&log->mentions);
    log->position = log->unread_since = 0;
    log->is_full = false;
}

void jit_log_free(struct jit_log *log)
{
    if (!log)
        return;
    forget_records(log);
    buffer_free(&log->text);
    buffer_free(&log->name);
    buffer_free(&log->demangled);
    close(log->fd);
    free(log);
}

uint64_t jit_log_record_count(const struct jit_log *log)
{
    return log->record_count;
}

bool jit_log_is_full(const struct jit_log *log)
{
    return log->is_full;
}

bool jit_log_is_file(const struct jit_log *log, int fd)
{
    struct stat own, other;
    return !fstat(log->fd, &own) && !fstat(fd, &other) && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

typedef struct usp_error *record_visitor(struct jit_log *log, const struct jit_record *record,
                                         uint64_t position, void *context);

/* Visits the code in the records from `*position` to `end`, and moves past them. */
static struct usp_error *scan(struct jit_log *log, uint64_t *position, uint64_t end, bool is_all,
                              record_visitor *visit, void *context)
{
    uint8_t *text = buffer_reserve(&log->text, READ_SIZE);
    TRY_ALLOC(text);
    for (uint64_t used = 1; used && *position < end; *position += used) {
        size_t size = MIN(READ_SIZE, end - *position);
        if (!read_at(log->fd, text, size, *position))
            break;
        struct jit_record record;
        bool is_last = is_all && *position + size == end;
        for (used = 0;
             used < size && jit_record_parse(&log->format, (struct bytes){text + used, size - used},
                                             is_last || size - used == READ_SIZE, &record);
             used += record.length)
            if (record.size && record.size <= MAX_CODE_SIZE &&
                record.start < ADDRESS_LIMIT - record.size)
                TRY(visit(log, &record, *position + used, context));
    }
    return NULL;
}

static struct usp_error *scan_block(struct jit_log *log, uint32_t number, record_visitor *visit,
                                    void *context)
{
    uint64_t position = log->blocks.items[number].position;
    uint64_t end = number + 1 < log->blocks.count ? log->blocks.items[number + 1].position
                                                  : MIN(log->position, log->seen.size);
    return scan(log, &position, end, true, visit, context);
}

static uint64_t time_of(const struct jit_log *log, const struct jit_record *record,
                        const struct block *block)
{
    if (!log->format.has_times)
        return block->time;
    return record->time < log->watched_since ? 0 : record->time;
}

static struct usp_error *add_piece(const struct jit_log *log, struct region *region,
                                   uint64_t number, const struct jit_record *record,
                                   uint64_t position, const struct block *block)
{
    uint64_t base = number << REGION_SHIFT, end = record->start + record->size;
    if (end <= base || record->start >= base + REGION_SIZE)
        return NULL;
    bool can_forget = log->watched_since && log->seen_at > SAMPLE_DELAY;
    return region_add(region,
                      (struct code_piece){MAX(record->start, base) - base,
                                          MIN(end - base, REGION_SIZE), time_of(log, record, block),
                                          position},
                      can_forget ? log->seen_at - SAMPLE_DELAY : 0);
}

static bool needs_new_block(const struct jit_log *log, uint64_t position)
{
    if (!log->blocks.count)
        return true;
    const struct block *last = vector_last(&log->blocks);
    return position - last->position >= BLOCK_SIZE ||
           (last->time != log->unread_since && !log->format.has_times);
}

static struct usp_error *index_record(struct jit_log *log, const struct jit_record *record,
                                      uint64_t position, __attribute__((unused)) void *context)
{
    log->is_full = log->last_mentions.count >= MAX_REGIONS || log->mentions.count >= MAX_MENTIONS ||
                   log->blocks.count >= MAX_BLOCKS;
    if (log->is_full)
        return NULL;
    if (needs_new_block(log, position))
        TRY_ALLOC(vector_push(&log->blocks, (struct block){position, log->unread_since}));
    const struct block *block = vector_last(&log->blocks);
    log->record_count++;
    uint32_t block_number = log->blocks.count - 1;
    uint64_t last = (record->start + record->size - 1) >> REGION_SHIFT;
    for (uint64_t number = record->start >> REGION_SHIFT; number <= last; number++) {
        struct map_entry *entry = map_insert(&log->last_mentions, number, NULL);
        TRY_ALLOC(entry);
        uint32_t latest = entry->value;
        if (!latest || log->mentions.items[latest - 1].block != block_number) {
            TRY_ALLOC(vector_push(&log->mentions, (struct mention){block_number, latest}));
            entry->value += log->mentions.count - latest;
        }
        entry->value |= time_of(log, record, block) ? HAS_TIMED_CODE : 0;
        struct region *region = map_get_pointer(&log->loaded, number);
        if (region)
            TRY(add_piece(log, region, number, record, position, block));
    }
    return NULL;
}

/* Of the last bytes that were read. Java writes its map anew each time that it is asked for one. */
static uint64_t hash_tail(const struct jit_log *log)
{
    uint8_t tail[128];
    size_t size = MIN(sizeof(tail), log->position);
    return read_at(log->fd, tail, size, log->position - size) ? XXH3_64bits(tail, size) : 0;
}

uint64_t jit_log_backlog(struct jit_log *log)
{
    struct stat status;
    uint64_t now = clock_now();
    if (fstat(log->fd, &status))
        return 0;
    if (log->is_caught_up && log->watched_since)
        log->unread_since = log->seen_at;
    log->seen_at = now;
    if (!file_version_matches(&log->seen, &status)) {
        log->seen = file_version_of(&status);
        log->is_caught_up = false;
        if (log->format.kind == JIT_PERF_MAP && log->position && hash_tail(log) != log->tail_hash)
            forget_records(log);
    }
    return log->is_caught_up ? 0 : log->seen.size - MIN(log->position, log->seen.size) + 1;
}

struct usp_error *jit_log_advance(struct jit_log *log, uint64_t limit, bool is_final)
{
    uint8_t header[JITDUMP_HEADER_SIZE];
    if (log->is_caught_up && is_final == log->is_final)
        return NULL;
    if (log->format.kind == JIT_DUMP && !log->position &&
        read_at(log->fd, header, sizeof(header), 0))
        log->position = jitdump_parse_header((struct bytes){header, sizeof(header)}, &log->format);
    uint64_t before = log->position, left = log->seen.size - MIN(before, log->seen.size);
    bool is_rest = left <= limit || left <= READ_SIZE;
    if (log->format.kind == JIT_PERF_MAP || log->position)
        TRY(scan(log, &log->position, before + (is_rest ? left : MAX(limit, READ_SIZE)),
                 is_rest && is_final, index_record, NULL));
    log->tail_hash = log->format.kind == JIT_PERF_MAP ? hash_tail(log) : 0;
    log->is_caught_up = is_rest || log->position == before || log->is_full;
    log->is_final = is_final;
    return NULL;
}

struct loading {
    struct region *region;
    uint64_t number;
    const struct block *block;
};

static struct usp_error *load_record(struct jit_log *log, const struct jit_record *record,
                                     uint64_t position, void *context)
{
    const struct loading *loading = context;
    return add_piece(log, loading->region, loading->number, record, position, loading->block);
}

/* `*region` is NULL if no record speaks of it. */
static struct usp_error *load_region(struct jit_log *log, uint64_t number, struct region **region)
{
    *region = map_get_pointer(&log->loaded, number);
    if (*region)
        return NULL;
    AUTO_VECTOR(uint32_t) blocks = {0};
    for (uint32_t next = map_get(&log->last_mentions, number); next;
         next = log->mentions.items[next - 1].earlier)
        TRY_ALLOC(vector_push(&blocks, log->mentions.items[next - 1].block));
    if (!blocks.count)
        return NULL;
    if (log->loaded.count >= MAX_LOADED_REGIONS)
        unload_regions(log);
    AUTO_FREE struct region *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made && map_put_pointer(&log->loaded, number, made));
    *region = TAKE(made);
    for (size_t i = blocks.count; i--;)
        TRY(scan_block(log, blocks.items[i], load_record,
                       &(struct loading){*region, number, &log->blocks.items[blocks.items[i]]}));
    return NULL;
}

struct usp_error *jit_log_offset(struct jit_log *log, uint64_t address, uint64_t time,
                                 uint64_t *offset)
{
    struct region *region = NULL;
    *offset = address;
    if (map_get(&log->last_mentions, address >> REGION_SHIFT) & HAS_TIMED_CODE)
        TRY(load_region(log, address >> REGION_SHIFT, &region));
    if (region)
        *offset |= (uint64_t)region_version_at(region, address % REGION_SIZE, time)
                   << JIT_VERSION_SHIFT;
    return NULL;
}

struct origin_search {
    uint64_t address, before;
    uint64_t found; /* a position, or 0 */
};

static struct usp_error *consider_origin(__attribute__((unused)) struct jit_log *log,
                                         const struct jit_record *record, uint64_t position,
                                         void *context)
{
    struct origin_search *search = context;
    if (record->start == search->address && position < search->before)
        search->found = position;
    return NULL;
}

/* Leaves the name of the code in the record at `position` in `log->name`; empty if it has none. */
static struct usp_error *read_name(struct jit_log *log, uint64_t position)
{
    log->name.size = 0;
    for (unsigned moves = 0; moves < MAX_MOVES && position < log->seen.size; moves++) {
        struct jit_record record = {0};
        uint64_t left = log->seen.size - position;
        for (size_t window = 512; window <= READ_SIZE; window *= 16) {
            size_t size = MIN(window, left);
            if (!read_at(log->fd, log->text.data, size, position) ||
                jit_record_parse(&log->format, (struct bytes){log->text.data, size},
                                 size == left || size == READ_SIZE, &record))
                break;
        }
        buffer_put(&log->name, record.name.data, record.name.size);
        struct origin_search search = {record.moved_from, position};
        for (uint32_t next = map_get(&log->last_mentions, search.address >> REGION_SHIFT);
             next && search.address && !search.found; next = log->mentions.items[next - 1].earlier)
            if (log->blocks.items[log->mentions.items[next - 1].block].position < position)
                TRY(scan_block(log, log->mentions.items[next - 1].block, consider_origin, &search));
        position = search.found ?: UINT64_MAX;
    }
    return NULL;
}

struct usp_error *jit_log_find(struct jit_log *log, uint64_t offset,
                               struct function_symbol *function)
{
    struct region *region;
    struct code_piece piece;
    function->size = 0;
    TRY(load_region(log, offset % ADDRESS_LIMIT >> REGION_SHIFT, &region));
    if (!region || !region_find(region, offset % REGION_SIZE, offset >> JIT_VERSION_SHIFT, &piece))
        return NULL;
    TRY(read_name(log, piece.position));
    function->name = demangle(buffer_text(&log->name), &log->demangled);
    function->start = offset - offset % REGION_SIZE + piece.start;
    function->size = function->name[0] ? piece.end - piece.start : 0;
    TRY_ALLOC(!log->name.failed && !log->demangled.failed);
    return NULL;
}
