#include "profiler/jit_registry.h"

#include <search.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/thread.h"
#include "base/vector.h"

/* An address that the resolver did not know is not put to it again for this long. */
#define REFUSAL_LIFE NS_PER_SECOND

/* The time that code spends at one place. One allocation, with its lines and then its strings. */
struct stay {
    struct jit_code code;
    uint64_t since, until;
    struct code_line lines[];
};

static struct {
    pthread_mutex_t mutex;
    void *live;                    /* a tsearch tree of stays that do not overlap */
    VECTOR(struct stay *) retired; /* by `until`; only while watched */
    uint64_t last_serial;
    bool is_watched;
} registry = {PTHREAD_MUTEX_INITIALIZER};

/* Its mutex is held while it runs, when it may call the registry. */
static struct {
    pthread_mutex_t mutex;
    usp_jit_resolver *function;
    void *context;
    struct map refused; /* a set of addresses */
    uint64_t refusals_expire;
} resolver = {PTHREAD_MUTEX_INITIALIZER};

/* What the resolver registers was there before it was asked. */
static _Thread_local bool is_resolving;

static void lock_for_fork(void)
{
    pthread_mutex_lock(&registry.mutex);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&registry.mutex);
}

static void reset_in_child(void)
{
    /* The profiler's thread may have been in the middle of using these. */
    resolver.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    resolver.refused = (struct map){0};
    registry.is_watched = false;
    unlock_after_fork();
}

static void register_fork_handlers(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, reset_in_child);
}

static void prepare_for_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct jit_code *a = left, *b = right;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static struct stay *find_live(uint64_t start, uint64_t size)
{
    struct stay **node =
        tfind(&(struct jit_code){.start = start, .size = size}, &registry.live, compare_ranges);
    return node ? *node : NULL;
}

static void retire_range(uint64_t start, uint64_t size, uint64_t now)
{
    for (struct stay *stay; (stay = find_live(start, size));) {
        tdelete(stay, &registry.live, compare_ranges);
        stay->until = now;
        /* The profiler may be reading it, so without room on the list it is never freed. */
        if (!registry.is_watched)
            free(stay);
        else if (!vector_push(&registry.retired, stay))
            continue;
    }
}

static int compare_lines(const void *a, const void *b)
{
    return COMPARE(((const struct code_line *)a)->offset, ((const struct code_line *)b)->offset);
}

static const char *copy_text(char **space, const char *text)
{
    const char *copy = text ? *space : NULL;
    if (text)
        *space = stpcpy(*space, text) + 1;
    return copy;
}

/* Lines that follow one another in one file share its name. */
static struct stay *copy_code(const struct jit_code *code)
{
    const struct code_line *lines = code->lines;
    size_t size = sizeof(struct stay) + code->line_count * sizeof(*lines) + strlen(code->name) + 1;
    for (size_t i = 0; i < code->line_count; i++)
        if (lines[i].file && (!i || lines[i].file != lines[i - 1].file))
            size += strlen(lines[i].file) + 1;
    struct stay *stay = malloc(size);
    if (!stay)
        return NULL;
    char *space = (char *)(stay->lines + code->line_count);
    *stay = (struct stay){*code};
    stay->code.name = copy_text(&space, code->name);
    stay->code.lines = stay->lines;
    for (size_t i = 0; i < code->line_count; i++) {
        stay->lines[i] = lines[i];
        stay->lines[i].file = i && lines[i].file == lines[i - 1].file
                                  ? stay->lines[i - 1].file
                                  : copy_text(&space, lines[i].file);
    }
    return stay;
}

/* Takes over the stay. */
static struct usp_error *insert(struct stay *stay, uint64_t now)
{
    stay->code.serial = ++registry.last_serial;
    stay->since = is_resolving ? 0 : now;
    retire_range(stay->code.start, stay->code.size, now);
    if (tsearch(stay, &registry.live, compare_ranges))
        return NULL;
    free(stay);
    return error_memory();
}

static struct usp_error *check_range(uint64_t start, uint64_t size)
{
    if (size && start + size > start)
        return NULL;
    return error_new(USP_ERROR_USAGE, "generated code needs a size above 0 that fits its address");
}

struct usp_error *jit_registry_add(const struct usp_jit_code *given)
{
    if (!given->name || (given->line_count && !given->lines))
        return error_new(USP_ERROR_USAGE,
                         "generated code needs a name, and lines if it counts any");
    TRY(check_range(given->address, given->code_size));
    AUTO_VECTOR(struct code_line) lines = {0};
    for (size_t i = 0; i < given->line_count; i++) {
        const struct usp_jit_line *line = &given->lines[i];
        TRY_ALLOC(vector_push(
            &lines, (struct code_line){line->offset, line->file ?: given->file, line->line}));
    }
    vector_sort(&lines, compare_lines);
    struct stay *stay = copy_code(&(struct jit_code){0, given->address, given->code_size,
                                                     given->name, lines.count, lines.items});
    TRY_ALLOC(stay);
    prepare_for_fork();
    HOLD(&registry.mutex);
    return insert(stay, clock_now());
}

struct usp_error *jit_registry_move(uint64_t from, uint64_t to)
{
    prepare_for_fork();
    HOLD(&registry.mutex);
    const struct stay *old = find_live(from, 1);
    if (!old || old->code.start != from)
        return error_new(USP_ERROR_NOT_FOUND, "no registered code starts at %#llx",
                         (unsigned long long)from);
    TRY(check_range(to, old->code.size));
    struct stay *moved = copy_code(&old->code);
    TRY_ALLOC(moved);
    moved->code.start = to;
    uint64_t now = clock_now();
    retire_range(from, 1, now);
    return insert(moved, now);
}

/* The resolver is asked after the sample, and would name whatever has taken the code's place. */
static void retire_unregistered(uint64_t start, uint64_t size, uint64_t now)
{
    struct stay *stay = malloc(sizeof(*stay));
    if (stay)
        *stay = (struct stay){{.start = start, .size = size}, .since = now, .until = now};
    if (stay && !vector_push(&registry.retired, stay))
        free(stay);
}

void jit_registry_retire(uint64_t start, uint64_t size)
{
    prepare_for_fork();
    HOLD(&registry.mutex);
    uint64_t now = clock_now();
    size = MIN(MAX(size, 1), UINT64_MAX - start);
    retire_range(start, size, now);
    if (registry.is_watched && !is_resolving)
        retire_unregistered(start, size, now);
}

void jit_registry_set_resolver(usp_jit_resolver *function, void *context)
{
    prepare_for_fork();
    HOLD(&resolver.mutex);
    resolver.function = function;
    resolver.context = context;
    map_free(&resolver.refused);
}

void jit_registry_watch(bool is_watching)
{
    prepare_for_fork();
    HOLD(&registry.mutex);
    registry.is_watched = is_watching;
    vector_each(stay, &registry.retired)
        free(*stay);
    vector_free(&registry.retired);
}

/* `*is_settled` is false if the resolver may know more. */
static const struct jit_code *find_known(uint64_t address, uint64_t time, bool *is_settled)
{
    HOLD(&registry.mutex);
    const struct stay *live = find_live(address, 1);
    /* The first to be retired after the sample held the address then, or took it later. */
    size_t first = vector_partition_point(&registry.retired, stay, (*stay)->until <= time);
    if (live && live->since && live->since <= time)
        first = registry.retired.count;
    for (size_t i = first; i < registry.retired.count; i++) {
        const struct stay *stay = registry.retired.items[i];
        if (address - stay->code.start < stay->code.size) {
            live = stay;
            break;
        }
    }
    *is_settled = live != NULL;
    return live && live->since <= time ? &live->code : NULL;
}

const struct jit_code *jit_registry_find(uint64_t address, uint64_t time)
{
    bool is_settled;
    const struct jit_code *code = find_known(address, time, &is_settled);
    if (is_settled)
        return code;
    HOLD(&resolver.mutex);
    if (time > resolver.refusals_expire) {
        map_clear(&resolver.refused);
        resolver.refusals_expire = time + REFUSAL_LIFE;
    }
    if (!resolver.function || map_find(&resolver.refused, address))
        return NULL;
    is_resolving = true;
    resolver.function(resolver.context, address, time);
    is_resolving = false;
    code = find_known(address, time, &is_settled);
    /* Without memory to remember the refusal, it is asked again. */
    return code || map_put(&resolver.refused, address, 1) ? code : NULL;
}

void jit_registry_forget(uint64_t time, void (*forgotten)(void *context, uint64_t serial),
                         void *context)
{
    HOLD(&registry.mutex);
    size_t count = vector_partition_point(&registry.retired, stay, (*stay)->until < time);
    for (size_t i = 0; i < count; i++) {
        forgotten(context, registry.retired.items[i]->code.serial);
        free(registry.retired.items[i]);
    }
    if (count)
        vector_drop_first(&registry.retired, count);
}
