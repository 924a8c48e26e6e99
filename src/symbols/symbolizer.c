/* Weeds out repeated frames, and deals the rest to the threads that name them. */
#include "symbols/symbolizer.h"

#include "base/arena.h"
#include "symbols/function_namer.h"
#include "symbols/jit/names.h"
#include "symbols/naming_thread.h"
#include "symbols/source_namer.h"

/* Forgetting only makes some frames be named twice. */
#define MAX_REMEMBERED_FRAMES (1 << 20)
#define UPROBES_SIZE 4096

struct seen_binary {
    const struct binary_info *info;
    struct map offsets; /* by offset / 64, a bit for each: hot code has many close together */
};

struct symbolizer {
    struct symbolizer_options options;
    struct arena storage;
    struct binary_set *binaries;
    struct kernel_names *kernel;
    bool names_kernel;
    struct jit_names *jit; /* NULL if the policy leaves such names out */
    struct function_namer functions;
    struct source_namer sources;
    /* Frames go to the first, which hands them on to one of the others. */
    struct naming_thread function_thread, source_thread, jit_thread;
    atomic_bool has_jit_frames;

    pthread_mutex_t lock;            /* guards the rest */
    VECTOR(struct seen_binary) seen; /* by id */
    size_t seen_count;
};

static enum disclosure disclosure(const struct symbolizer *symbolizer,
                                  const struct binary_info *binary)
{
    const struct symbolizer_options *options = &symbolizer->options;
    return disclosure_of(binary, options->policy, options->keep_patterns,
                         options->keep_pattern_count);
}

static struct usp_error *hand_on(struct naming_thread *thread, uint32_t binary,
                                 const uint64_t *offsets, size_t count)
{
    struct naming_request requests[NAMING_SLICE_SIZE];
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct naming_request){offsets[i], binary};
    return naming_thread_add(thread, requests, count);
}

static bool is_uprobes_page(const struct binary_info *binary)
{
    return binary->kind == BINARY_JIT && !strcmp(binary->path, UPROBES_PATH);
}

static struct usp_error *name_uprobes_page(struct symbolizer *symbolizer, uint32_t binary,
                                           const uint64_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(send_function(&symbolizer->functions.sent,
                          &(struct function_symbol){binary, offsets[i] & -UPROBES_SIZE,
                                                    UPROBES_SIZE, UPROBES_PATH}));
    return NULL;
}

static struct usp_error *name_functions(void *context, uint32_t id, const uint64_t *offsets,
                                        size_t count)
{
    struct symbolizer *symbolizer = context;
    const struct binary_info *binary = binary_set_info(symbolizer->binaries, id);
    enum disclosure allowed = disclosure(symbolizer, binary);
    if (is_uprobes_page(binary))
        return name_uprobes_page(symbolizer, id, offsets, count);
    if (allowed == DISCLOSE_NOTHING)
        return function_namer_name(&symbolizer->functions, binary,
                                   withheld_provenance(symbolizer->options.policy), offsets, count);
    if (binary->kind == BINARY_JIT) {
        symbolizer->has_jit_frames = true;
        return symbolizer->jit ? hand_on(&symbolizer->jit_thread, id, offsets, count) : NULL;
    }
    TRY(function_namer_name(&symbolizer->functions, binary, NULL, offsets, count));
    if (allowed != DISCLOSE_SOURCES ||
        (binary->kind == BINARY_KERNEL && !kernel_names_image(symbolizer->kernel)))
        return NULL;
    return hand_on(&symbolizer->source_thread, id, offsets, count);
}

static struct usp_error *name_sources(void *context, uint32_t id, const uint64_t *offsets,
                                      size_t count)
{
    struct symbolizer *symbolizer = context;
    const struct binary_info *binary = binary_set_info(symbolizer->binaries, id);
    const struct code_files *image =
        binary->kind == BINARY_KERNEL ? kernel_names_image(symbolizer->kernel) : NULL;
    return source_namer_name(&symbolizer->sources, binary, image, offsets, count);
}

static struct usp_error *name_jit(void *context, uint32_t id, const uint64_t *offsets, size_t count)
{
    return jit_names_name(((struct symbolizer *)context)->jit, id, offsets, count);
}

static struct usp_error *refresh_jit(void *context)
{
    return jit_names_refresh(((struct symbolizer *)context)->jit);
}

static struct usp_error *prefetch_kernel(void *context)
{
    struct symbolizer *symbolizer = context;
    return symbolizer->names_kernel ? kernel_names_prefetch(symbolizer->kernel) : NULL;
}

static struct usp_error *copy_patterns(struct symbolizer *symbolizer)
{
    struct symbolizer_options *options = &symbolizer->options;
    const char **copies =
        arena_alloc(&symbolizer->storage, (options->keep_pattern_count + 1) * sizeof(*copies));
    TRY_ALLOC(copies);
    for (size_t i = 0; i < options->keep_pattern_count; i++)
        TRY_ALLOC(copies[i] = arena_strdup(&symbolizer->storage, options->keep_patterns[i]));
    options->keep_patterns = copies;
    return NULL;
}

struct usp_error *symbolizer_new(const struct symbolizer_options *options,
                                 struct binary_set *binaries, struct symbol_sink sink,
                                 struct symbolizer **symbolizer)
{
    AUTO(symbolizer) *made = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct symbolizer){*options, .binaries = binaries, .lock = PTHREAD_MUTEX_INITIALIZER};
    naming_thread_init(&made->function_thread, (struct naming_job){"usp-functions", name_functions,
                                                                   prefetch_kernel, 0, made});
    naming_thread_init(&made->source_thread,
                       (struct naming_job){"usp-lines", name_sources, NULL, 0, made});
    naming_thread_init(&made->jit_thread, (struct naming_job){"usp-jit", name_jit, refresh_jit,
                                                              JIT_REFRESH_INTERVAL, made});
    TRY(copy_patterns(made));
    TRY(kernel_names_new(options, binaries, &made->function_thread.is_stopping, &made->kernel));
    function_namer_init(&made->functions, binaries, made->kernel, sink);
    source_namer_init(&made->sources, binaries, sink);
    if (disclosure(made, &(struct binary_info){.kind = BINARY_JIT, .path = "[jit]"}))
        TRY_ALLOC(made->jit = jit_names_new(binaries, sink, options->observer,
                                            &made->jit_thread.is_stopping));
    made->names_kernel =
        !options->expects_no_kernel_frames &&
        disclosure(made, &(struct binary_info){.kind = BINARY_KERNEL, .path = "[kernel]"});
    /* Nearly every recording needs the kernel's list, which is slow to make. */
    if (made->names_kernel && binary_set_options(binaries)->is_live)
        TRY(naming_thread_prompt(&made->function_thread));
    *symbolizer = TAKE(made);
    return NULL;
}

static void forget_frames(struct symbolizer *symbolizer)
{
    vector_each(binary, &symbolizer->seen)
        map_free(&binary->offsets);
    symbolizer->seen_count = 0;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    binary_set_stop_fetching(symbolizer->binaries);
    naming_thread_stop(&symbolizer->function_thread);
    naming_thread_stop(&symbolizer->source_thread);
    naming_thread_stop(&symbolizer->jit_thread);
    jit_names_free(symbolizer->jit);
    source_namer_free(&symbolizer->sources);
    function_namer_free(&symbolizer->functions);
    kernel_names_free(symbolizer->kernel);
    forget_frames(symbolizer);
    vector_free(&symbolizer->seen);
    arena_free(&symbolizer->storage);
    free(symbolizer);
}

/* `*seen` is NULL for a binary that has no names to look up. */
static struct usp_error *find_seen(struct symbolizer *symbolizer, uint32_t id,
                                   struct seen_binary **seen)
{
    if (id < symbolizer->seen.count && symbolizer->seen.items[id].info) {
        *seen = &symbolizer->seen.items[id];
        return NULL;
    }
    const struct binary_info *info = binary_set_info(symbolizer->binaries, id);
    *seen = NULL;
    if (!info || info->kind == BINARY_NAMED)
        return NULL;
    if (id >= symbolizer->seen.count)
        TRY_ALLOC(vector_resize(&symbolizer->seen, id + 1));
    *seen = &symbolizer->seen.items[id];
    (*seen)->info = info;
    return NULL;
}

struct usp_error *symbolizer_request(void *context, const struct frame *frames, size_t count)
{
    struct symbolizer *symbolizer = context;
    HOLD(&symbolizer->lock);
    if (symbolizer->seen_count > MAX_REMEMBERED_FRAMES)
        forget_frames(symbolizer);
    AUTO_VECTOR(struct naming_request) fresh = {0};
    for (size_t i = 0; i < count; i++) {
        struct naming_request request = {frame_lookup_offset(&frames[i]), frames[i].binary};
        struct seen_binary *seen;
        TRY(find_seen(symbolizer, request.binary, &seen));
        if (!seen)
            continue;
        struct map_entry *near = map_insert(&seen->offsets, request.offset / 64, NULL);
        uint64_t bit = 1ULL << request.offset % 64;
        TRY_ALLOC(near && (near->value & bit || vector_push(&fresh, request)));
        near->value |= bit;
    }
    symbolizer->seen_count += fresh.count;
    return naming_thread_add(&symbolizer->function_thread, fresh.items, fresh.count);
}

struct usp_error *symbolizer_wait(struct symbolizer *symbolizer, enum naming_depth depth,
                                  uint64_t deadline)
{
    const struct observer *observer =
        depth == NAMING_EVERYTHING ? symbolizer->options.observer : NULL;
    bool has_frames;
    {
        HOLD(&symbolizer->lock);
        has_frames = symbolizer->seen.count;
    }
    if (!has_frames)
        return NULL; /* the kernel's list may still be on its way, but nobody needs it */
    TRY(naming_thread_wait(&symbolizer->function_thread, deadline, observer, "naming functions"));
    if (symbolizer->jit && symbolizer->has_jit_frames) {
        jit_names_insist(symbolizer->jit);
        TRY(naming_thread_prompt(&symbolizer->jit_thread));
        TRY(naming_thread_wait(&symbolizer->jit_thread, deadline, observer, "naming JIT code"));
    }
    return naming_thread_wait(&symbolizer->source_thread, depth == NAMING_EVERYTHING ? deadline : 0,
                              observer, "reading debug information");
}

/* Frames that came while a binary's file was missing get another chance once it has turned up. */
static struct usp_error *retry_if_changed(struct symbolizer *symbolizer,
                                          const struct binary_info *binary)
{
    HOLD(&symbolizer->lock);
    struct seen_binary *seen =
        binary->id < symbolizer->seen.count ? &symbolizer->seen.items[binary->id] : NULL;
    if (!seen || !seen->info || seen->info == binary)
        return NULL;
    seen->info = binary;
    map_each(entry, &seen->offsets) {
        for (uint64_t bits = entry->value; bits; bits &= bits - 1) {
            struct naming_request request = {entry->key * 64 + __builtin_ctzll(bits), binary->id};
            TRY(naming_thread_add(&symbolizer->function_thread, &request, 1));
        }
    }
    return NULL;
}

struct usp_error *symbolizer_saw_mapping(struct symbolizer *symbolizer,
                                         const struct mapped_file *mapped,
                                         const struct binary_info *binary)
{
    if (symbolizer->jit && !is_uprobes_page(binary)) {
        TRY(jit_names_saw_mapping(symbolizer->jit, mapped, binary));
        if (binary->kind == BINARY_JIT && binary_set_options(symbolizer->binaries)->is_live)
            TRY(naming_thread_start(&symbolizer->jit_thread));
    }
    return retry_if_changed(symbolizer, binary);
}

uint64_t symbolizer_jit_offset(struct symbolizer *symbolizer, uint32_t binary, uint64_t address,
                               uint64_t time)
{
    return symbolizer->jit ? jit_names_offset(symbolizer->jit, binary, address, time) : address;
}

struct usp_error *symbolizer_add_kernel_symbol(struct symbolizer *symbolizer, uint64_t address,
                                               uint64_t size, const char *name)
{
    return kernel_names_add(symbolizer->kernel, address, size, name);
}
