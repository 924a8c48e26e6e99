/* Tells perf of processes and mappings, and turns frames back into addresses. */
#include <sys/mman.h>

#include "export/perf_file.h"

/* Made-up mappings lie above all real ones of user space, each binary at a place of its own. */
#define MADE_UP_START (1ULL << 57)
#define MADE_UP_SIZE (1ULL << 36)

/* What a process has mapped since its fork or exec, by binary and offset. Some may be gone. */
struct address_space {
    VECTOR(struct mapping) mappings;
};

static void write_mapping(struct perf_export *export, const struct tracking *record, uint16_t mode,
                          const char *path, const struct build_id *id)
{
    struct buffer *out = perf_writer_begin(&export->writer, PERF_RECORD_MMAP2,
                                           mode | (id->size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));
    buffer_put_u32(out, record->pid);
    buffer_put_u32(out, record->tid);
    buffer_put_u64(out, record->mapping.start);
    buffer_put_u64(out, record->mapping.end - record->mapping.start);
    buffer_put_u64(out, record->mapping.offset);
    perf_export_put_build_id(out, id, 0);
    buffer_put_u32(out, PROT_READ | PROT_EXEC);
    buffer_put_u32(out, MAP_PRIVATE);
    perf_put_padded(out, path);
}

static struct usp_error *end_tracking(struct perf_export *export, const struct tracking *record)
{
    return perf_export_end_record(
        export, 0,
        (struct perf_sample){.pid = record->pid, .tid = record->tid, .time = record->time});
}

struct usp_error *perf_export_map_kernel(struct perf_export *export)
{
    const struct perf_survey *survey = &export->survey;
    if (!survey->kernel || export->has_kernel_mapping)
        return NULL;
    /* The offset is the address of the symbol that ends the name, by which perf undoes KASLR. */
    struct tracking record = {.pid = -1, .mapping = {.end = UINT64_MAX, survey->kernel_text}};
    record.mapping.start = MIN(survey->lowest_kernel_address, survey->kernel_text ?: UINT64_MAX);
    write_mapping(export, &record, PERF_RECORD_MISC_KERNEL, KERNEL_MAP_NAME "_text",
                  &survey->kernel->recorded->info.build_id);
    return end_tracking(export, &record);
}

static void write_task(struct perf_export *export, const struct tracking *record)
{
    uint32_t type = record->kind == TRACK_FORK ? PERF_RECORD_FORK : PERF_RECORD_EXIT;
    struct buffer *out = perf_writer_begin(&export->writer, type, 0);
    buffer_put_u32(out, record->pid);
    buffer_put_u32(out, record->parent_pid);
    buffer_put_u32(out, record->tid);
    buffer_put_u32(out, record->parent_tid);
    buffer_put_u64(out, record->time);
}

static void write_comm(struct perf_export *export, const struct tracking *record)
{
    uint16_t misc = record->kind == TRACK_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0;
    struct buffer *out = perf_writer_begin(&export->writer, PERF_RECORD_COMM, misc);
    buffer_put_u32(out, record->pid);
    buffer_put_u32(out, record->tid);
    perf_put_padded(out, record->comm);
}

static int compare_mappings(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    return COMPARE(a->binary, b->binary) ?: COMPARE(a->offset, b->offset);
}

static size_t mappings_up_to(const struct address_space *space, const struct mapping *mapping)
{
    return vector_partition_point(&space->mappings, each, compare_mappings(each, mapping) <= 0);
}

/* After its equals, since a search goes backwards and the newest is the likeliest to be there. */
static struct usp_error *insert_mapping(struct address_space *space, const struct mapping *mapping)
{
    size_t place = mappings_up_to(space, mapping), later = space->mappings.count - place;
    TRY_ALLOC(vector_push(&space->mappings, *mapping));
    struct mapping *items = space->mappings.items + place;
    memmove(items + 1, items, later * sizeof(*items));
    *items = *mapping;
    return NULL;
}

static struct usp_error *map(struct perf_export *export, struct tracking record,
                             const struct surveyed_binary *binary)
{
    record.mapping.binary = binary->number;
    TRY(timeline_apply(export->timeline, &record));
    struct address_space *space = map_get_pointer(&export->spaces, (uint32_t)record.pid);
    if (space)
        TRY(insert_mapping(space, &record.mapping));
    write_mapping(export, &record, PERF_RECORD_MISC_USER, binary->path,
                  &binary->recorded->info.build_id);
    return end_tracking(export, &record);
}

static void forget_space(struct perf_export *export, int32_t pid)
{
    struct address_space *space = map_get_pointer(&export->spaces, (uint32_t)pid);
    if (!space)
        return;
    vector_free(&space->mappings);
    free(space);
    map_remove(&export->spaces, (uint32_t)pid);
}

void perf_export_free_spaces(struct perf_export *export)
{
    map_each(entry, &export->spaces) {
        struct address_space *space = entry->pointer;
        vector_free(&space->mappings);
        free(space);
    }
    map_free(&export->spaces);
}

struct usp_error *perf_export_track(struct perf_export *export,
                                    const struct recorded_source *source,
                                    const struct tracking *record)
{
    if (record->kind == TRACK_MAP) {
        const struct recorded_binary *recorded = source_binary(source, record->mapping.binary);
        if (!recorded || !recorded->index)
            return NULL;
        const struct surveyed_binary *binary = perf_survey_binary(&export->survey, recorded, false);
        TRY_ALLOC(binary);
        return map(export, *record, binary);
    }
    TRY(timeline_apply(export->timeline, record));
    bool is_task = record->kind == TRACK_FORK || record->kind == TRACK_EXIT;
    if (record->kind == TRACK_EXEC || (is_task && record->pid == record->tid))
        forget_space(export, record->pid);
    if (is_task)
        write_task(export, record);
    else if (record->kind != TRACK_UNMAP && record->comm && *record->comm)
        write_comm(export, record);
    else
        return NULL;
    return end_tracking(export, record);
}

struct usp_error *perf_export_name_thread(struct perf_export *export,
                                          const struct thread_info *thread, uint64_t time)
{
    /* Asked about as a main thread, it does not borrow its process's name, as perf's would not. */
    struct thread_info known = {thread->tid, thread->tid};
    timeline_name_thread(export->timeline, &known, time);
    if (!*thread->comm || !strcmp(known.comm, thread->comm))
        return NULL;
    struct tracking record = {TRACK_COMM, time, thread->pid, thread->tid, .comm = thread->comm};
    return perf_export_track(export, NULL, &record);
}

static bool add_mapping(void *context, const struct mapping *mapping)
{
    struct address_space *space = context;
    return vector_push(&space->mappings, *mapping);
}

static struct usp_error *find_space(struct perf_export *export, int32_t pid,
                                    const struct image *image, uint64_t time,
                                    struct address_space **space)
{
    if ((*space = map_get_pointer(&export->spaces, (uint32_t)pid)))
        return NULL;
    AUTO_FREE struct address_space *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made && map_put_pointer(&export->spaces, (uint32_t)pid, made));
    *space = TAKE(made);
    TRY_ALLOC(image_visit(image, time, add_mapping, *space));
    vector_sort(&(*space)->mappings, compare_mappings);
    return NULL;
}

struct usp_error *perf_export_find_address(struct perf_export *export, int32_t pid, uint64_t time,
                                           const struct surveyed_place *place, uint64_t *address)
{
    const struct surveyed_binary *binary = place->binary;
    *address = place->offset;
    if (!binary || binary->is_kernel ||
        (binary->recorded->info.kind == BINARY_JIT && !binary->is_by_function))
        return NULL;
    const struct image *image = timeline_image(export->timeline, pid, time);
    struct address_space *space;
    TRY(find_space(export, pid, image, time, &space));
    struct mapping wanted = {.offset = place->offset, .binary = binary->number};
    for (size_t i = mappings_up_to(space, &wanted);
         i-- && space->mappings.items[i].binary == wanted.binary;) {
        const struct mapping *mapping = &space->mappings.items[i];
        *address = mapping->start + (place->offset - mapping->offset);
        struct frame there = mapping_frame(image_find(image, *address, time), *address, false);
        if (there.binary == wanted.binary && there.offset == place->offset)
            return NULL;
    }
    struct tracking record = {TRACK_MAP, time, pid, pid};
    record.mapping.start = MADE_UP_START + wanted.binary * MADE_UP_SIZE;
    record.mapping.end = record.mapping.start + MADE_UP_SIZE;
    record.mapping.offset = place->offset / MADE_UP_SIZE * MADE_UP_SIZE;
    *address = record.mapping.start + place->offset % MADE_UP_SIZE;
    return map(export, record, binary);
}
