#include "capture/loader.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/map.h"
#include "capture/table_arena.h"
#include "capture/table_jobs.h"

struct layout {
    struct extent extent;
    uint64_t handle, image_version;
};

struct resident_table {
    struct extent extent;
    uint32_t binary;
    uint64_t walk; /* the one that it was loaded for */
};

struct loader {
    struct programs *programs;
    struct binary_set *binaries;
    const struct timeline *timeline;
    struct table_arena *arena;
    struct table_jobs *jobs;
    struct map published;                 /* struct layout, by pid */
    struct layout spare;                  /* the last one made, until it is published */
    VECTOR(struct resident_table) tables; /* oldest first */
    VECTOR(struct layout_entry) entries;
    uint32_t last_serial;
    uint32_t vdso; /* its binary, once a layout has shown it */
    uint64_t walk;
};

struct loader *loader_new(struct programs *programs, struct binary_set *binaries,
                          const struct timeline *timeline, uint64_t table_memory, int wake_fd)
{
    struct loader *loader = malloc(sizeof(*loader));
    if (!loader)
        return NULL;
    *loader = (struct loader){programs, binaries, timeline, table_arena_new(programs, table_memory),
                              table_jobs_new(binaries, wake_fd)};
    if (loader->arena && loader->jobs)
        return loader;
    loader_free(loader);
    return NULL;
}

void loader_free(struct loader *loader)
{
    if (!loader)
        return;
    table_jobs_free(loader->jobs);
    map_each(entry, &loader->published)
        free(entry->pointer);
    map_free(&loader->published);
    vector_free(&loader->tables);
    vector_free(&loader->entries);
    table_arena_free(loader->arena);
    free(loader);
}

static void unload(struct loader *loader, const struct resident_table *table)
{
    bpf_map_delete_elem(loader->programs->tables, &table->binary);
    loader->programs->settings->table_epoch++;
    table_arena_retire(loader->arena, table->extent);
}

void loader_forget_binary(struct loader *loader, uint32_t binary)
{
    table_jobs_redo(loader->jobs, binary);
    vector_each(table, &loader->tables) {
        if (table->binary == binary) {
            unload(loader, table);
            memmove(table, table + 1,
                    (loader->tables.items + --loader->tables.count - table) * sizeof(*table));
            return;
        }
    }
}

/*
 * Drops the older half of the tables; those still in use come back with their next sample. The
 * current walk's own stay, or it would never end.
 */
static bool evict(struct loader *loader)
{
    size_t older = vector_partition_point(&loader->tables, each, each->walk != loader->walk);
    size_t count = (older + 1) / 2;
    for (size_t i = 0; i < count; i++)
        unload(loader, &loader->tables.items[i]);
    vector_drop_first(&loader->tables, count);
    table_arena_collect(loader->arena);
    return count > 0;
}

static struct extent store(struct loader *loader, const void *data, size_t size)
{
    for (bool may_evict = true;; may_evict = evict(loader)) {
        struct extent extent = table_arena_store(loader->arena, data, size);
        if (extent.place || !may_evict)
            return extent;
    }
}

static bool is_loaded(const struct loader *loader, uint32_t binary)
{
    struct loaded_table loaded;
    return !bpf_map_lookup_elem(loader->programs->tables, &binary, &loaded);
}

/* Frees the table. */
static struct usp_error *install(struct loader *loader, struct compiled_table compiled)
{
    uint32_t binary = compiled.binary;
    struct loaded_table loaded = {.instead = compiled.instead};
    struct resident_table resident = {.binary = binary, .walk = loader->walk};
    AUTO_FREE struct unwind_table *table = compiled.table;
    if (is_loaded(loader, binary))
        return NULL;
    if (loader->tables.count == MAX_LOADED_TABLES)
        evict(loader);
    if (table) {
        size_t size = table->header.word_count * sizeof(uint32_t);
        if (table_arena_could_hold(loader->arena, size))
            resident.extent = store(loader, table, size);
        loaded = (struct loaded_table){resident.extent.place, {STACK_TABLE_SPACE, RULE_STOP}};
    }
    TRY_ALLOC(vector_push(&loader->tables, resident));
    if (bpf_map_update_elem(loader->programs->tables, &binary, &loaded, BPF_NOEXIST))
        return error_system(errno, "cannot give the kernel an unwind table");
    return NULL;
}

static struct usp_error *load_table(struct loader *loader, uint32_t binary)
{
    struct compiled_table compiled = {binary};
    compiled.table = table_for_binary(loader->binaries, binary, &compiled.instead);
    return install(loader, compiled);
}

struct usp_error *loader_take_tables(struct loader *loader, bool *has_taken)
{
    for (struct compiled_table compiled; table_jobs_take(loader->jobs, &compiled);) {
        *has_taken = true;
        loader->walk++;
        TRY(install(loader, compiled));
    }
    return NULL;
}

/* The kernel's page of probe trampolines is anonymous too, but has a rule that stops the walk. */
static bool is_generated_code(const struct binary_info *info)
{
    return info && info->kind == BINARY_JIT && strcmp(info->path, UPROBES_PATH) != 0;
}

static bool add_entry(void *context, const struct mapping *mapping)
{
    struct loader *loader = context;
    struct layout_entry entry = {mapping->start, mapping->end, mapping->offset, mapping->binary};
    struct layout_entry *previous = vector_last(&loader->entries);
    const struct binary_info *info = binary_set_info(loader->binaries, mapping->binary);
    if (info && info->kind == BINARY_VDSO && !loader->vdso)
        loader->vdso = mapping->binary;
    if (is_generated_code(info))
        entry.binary = 0;
    if (!entry.binary && !previous->binary && previous->end == entry.start) {
        previous->end = entry.end;
        return true;
    }
    return loader->entries.count <= MAX_LAYOUT_ENTRIES && vector_push(&loader->entries, entry);
}

/* NULL if the process is unknown, or its layout does not fit. */
static const struct layout *layout_at(struct loader *loader, int32_t pid, uint64_t time)
{
    const struct image *image = timeline_image(loader->timeline, pid, time);
    const struct layout *published = map_get_pointer(&loader->published, pid);
    uint64_t version = image_version(image, time);
    if (!image)
        return NULL;
    if (published && published->image_version == version)
        return published;
    if (loader->spare.image_version == version)
        return &loader->spare;
    table_arena_release(loader->arena, loader->spare.extent);
    loader->spare = (struct layout){0};
    loader->entries.count = 0;
    if (!vector_push(&loader->entries, (struct layout_entry){0}) ||
        !image_visit(image, time, add_entry, loader))
        return NULL;
    loader->entries.items[0].count = loader->entries.count - 1;
    struct extent extent =
        store(loader, loader->entries.items, loader->entries.count * sizeof(struct layout_entry));
    if (!extent.place)
        return NULL;
    loader->spare =
        (struct layout){extent, LAYOUT_HANDLE(extent.place, ++loader->last_serial), version};
    return &loader->spare;
}

struct usp_error *loader_finish(struct loader *loader, struct parked_stack *stack)
{
    if (stack->awaited && table_jobs_has(loader->jobs, stack->awaited))
        return NULL;
    loader->walk++;
    const struct notice *notice = &stack->notice;
    const struct layout *layout =
        stack->is_trusted ? layout_at(loader, notice->pid, notice->time) : NULL;
    uint64_t arguments[3] = {notice->subject, layout ? layout->handle : 0, STACK_UNKNOWN_MAPPINGS};
    /* Its tables may be pushing each other out, and then it must get them in one go. */
    uint32_t epoch = loader->programs->settings->table_epoch;
    bool may_wait = !stack->awaited || stack->table_epoch == epoch;
    stack->table_epoch = epoch;
    for (;;) {
        TRY(programs_run(loader->programs, RESUME, arguments, &stack->awaited));
        if (!stack->awaited || (may_wait && table_jobs_add(loader->jobs, stack->awaited)))
            return NULL;
        TRY(load_table(loader, stack->awaited));
    }
}

/* Go calls the vDSO on a second stack, and parking would hold only that one. */
static struct usp_error *load_vdso(struct loader *loader)
{
    bool is_wanted = loader->vdso && !is_loaded(loader, loader->vdso);
    return is_wanted ? load_table(loader, loader->vdso) : NULL;
}

struct usp_error *loader_publish(struct loader *loader, int32_t pid, uint64_t time)
{
    const struct layout *layout = layout_at(loader, pid, time);
    if (!layout)
        return NULL;
    struct map_entry *entry = map_insert(&loader->published, pid, NULL);
    TRY_ALLOC(entry);
    if (!entry->pointer && !(entry->pointer = calloc(1, sizeof(*layout)))) {
        map_remove(&loader->published, pid);
        return error_memory();
    }
    uint32_t unused;
    TRY(programs_run(loader->programs, PUBLISH, (uint64_t[3]){pid, layout->handle, time}, &unused));
    struct layout *published = entry->pointer;
    if (layout != published) {
        table_arena_retire(loader->arena, published->extent);
        *published = loader->spare;
        loader->spare = (struct layout){0};
    }
    return load_vdso(loader);
}

uint64_t loader_last_change(const struct loader *loader, int32_t pid, uint64_t fallback)
{
    struct process_state state;
    return bpf_map_lookup_elem(loader->programs->processes, &pid, &state) ? fallback
                                                                          : state.changed;
}

void loader_forget_process(struct loader *loader, int32_t pid)
{
    AUTO_FREE struct layout *published = map_get_pointer(&loader->published, pid);
    bpf_map_delete_elem(loader->programs->processes, &pid);
    map_remove(&loader->published, pid);
    if (published)
        table_arena_retire(loader->arena, published->extent);
}
