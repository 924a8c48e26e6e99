#include "inprocess/harvester.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/intern.h"

struct process {
    int32_t pid;
    uint64_t start;
    bool has_ended;
    size_t thread_count;
    char name[THREAD_NAME_SIZE];
    VECTOR(struct tracking) mappings; /* those that the consumer has heard of */
};

struct region {
    struct mapping mapping;
    bool is_generated;
};

struct thread {
    struct process *process;
    int32_t tid;
    struct channel *channel;
    size_t capacity;
    uint64_t read, lost[LOSS_CAUSE_COUNT];
    bool is_corrupt;
    char name[THREAD_NAME_SIZE];
    char *labels;
    VECTOR(struct region) regions; /* by number */
    VECTOR(uint64_t) stack;        /* the last sample's packed frames, OUTERMOST first */
};

struct harvester {
    struct binary_set *binaries;
    const struct capture_consumer *consumer;
    struct map processes; /* the latest, by pid */
    VECTOR(struct thread *) threads;
    struct intern_table paths;
    struct map real_paths; /* by a hash of the path and build ID */
    struct buffer messages;
    VECTOR(struct frame) frames;
    uint64_t sampled_time, skipped_until;
};

struct usp_error *harvester_new(struct binary_set *binaries,
                                const struct capture_consumer *consumer,
                                struct harvester **harvester)
{
    TRY_ALLOC(*harvester = malloc(sizeof(**harvester)));
    **harvester = (struct harvester){binaries, consumer};
    return NULL;
}

static void forget_process(struct harvester *harvester, struct process *process)
{
    if (map_get_pointer(&harvester->processes, process->pid) == process) {
        map_remove(&harvester->processes, process->pid);
        binary_set_end_process(harvester->binaries, process->pid);
    }
    vector_free(&process->mappings);
    free(process);
}

static void free_thread(struct harvester *harvester, struct thread *thread)
{
    if (thread->process && !--thread->process->thread_count)
        forget_process(harvester, thread->process);
    thread->channel->is_closed = true;
    munmap(thread->channel, channel_size(thread->capacity));
    vector_free(&thread->regions);
    vector_free(&thread->stack);
    free(thread->labels);
    free(thread);
}

void harvester_free(struct harvester *harvester)
{
    if (!harvester)
        return;
    vector_each(thread, &harvester->threads)
        free_thread(harvester, *thread);
    vector_free(&harvester->threads);
    vector_free(&harvester->frames);
    map_free(&harvester->processes);
    map_free(&harvester->real_paths);
    intern_free(&harvester->paths);
    buffer_free(&harvester->messages);
    free(harvester);
}

static struct usp_error *track(struct harvester *harvester, const struct thread *thread,
                               struct tracking record)
{
    record.pid = thread->process->pid;
    record.tid = record.tid ?: thread->tid;
    return harvester->consumer->tracking(harvester->consumer->context, &record);
}

static struct usp_error *add_process(struct harvester *harvester, struct thread *thread,
                                     const struct channel_owner *owner, bool is_new_pid)
{
    struct process *process = thread->process = malloc(sizeof(*process));
    TRY_ALLOC(process);
    *process = (struct process){owner->pid, owner->process_start, .thread_count = 1};
    memcpy(process->name, owner->process_name, sizeof(process->name) - 1);
    /* A greeting can be overtaken by that of the program which the process has run since. */
    process->has_ended = map_find(&harvester->processes, owner->pid);
    TRY_ALLOC(process->has_ended || map_put_pointer(&harvester->processes, owner->pid, process));
    struct tracking record = {TRACK_FORK,        owner->process_start, owner->pid,   owner->pid,
                              owner->parent_pid, owner->parent_pid,    process->name};
    if (owner->origin == PROCESS_FORKED || (owner->origin == PROCESS_EXECUTED && is_new_pid))
        TRY(track(harvester, thread, record));
    record.kind = owner->origin == PROCESS_EXECUTED ? TRACK_EXEC : TRACK_COMM;
    return track(harvester, thread, record);
}

struct usp_error *harvester_add(struct harvester *harvester, const struct channel_owner *owner,
                                struct channel *channel, size_t capacity)
{
    struct usp_error *error = NULL;
    struct process *process = map_get_pointer(&harvester->processes, owner->pid);
    bool is_new_pid = !process;
    if (process && process->start < owner->process_start) {
        TAKE(process)->has_ended = true;
        error = harvester_drain(harvester);
    } else if (process && process->start > owner->process_start) {
        process = NULL;
    }
    struct thread *thread = error ? NULL : malloc(sizeof(*thread));
    if (!thread || !vector_push(&harvester->threads, thread)) {
        munmap(channel, channel_size(capacity));
        free(thread);
        return error ?: error_memory();
    }
    *thread = (struct thread){process, owner->tid, channel, capacity};
    if (process)
        process->thread_count++;
    else
        TRY(add_process(harvester, thread, owner, is_new_pid));
    if (owner->tid == owner->pid)
        return NULL;
    return track(harvester, thread,
                 (struct tracking){TRACK_FORK, owner->time, .parent_pid = owner->pid,
                                   .parent_tid = owner->pid});
}

/* The dynamic linker knows a library by a link to it, but the kernel and debug files do not. */
static struct usp_error *resolve_links(struct harvester *harvester, struct mapped_file *mapped)
{
    uint32_t id = intern_string(&harvester->paths, mapped->path);
    TRY_ALLOC(id != INTERN_NONE);
    uint64_t key;
    memcpy(&key, mapped->build_id.bytes, sizeof(key));
    struct map_entry *entry = map_insert(&harvester->real_paths, key ^ hash_u64(id), NULL);
    TRY_ALLOC(entry);
    if (!entry->pointer) {
        AUTO_FREE char *real = realpath(mapped->path, NULL);
        TRY_ALLOC(entry->pointer = (void *)intern_copy(&harvester->paths, real ?: mapped->path));
    }
    mapped->path = entry->pointer;
    return NULL;
}

/* Each thread finds a region for itself, and channels are not drained in the order of time. */
static struct usp_error *track_mapping(struct harvester *harvester, struct thread *thread,
                                       struct mapping mapping, uint64_t time)
{
    struct process *process = thread->process;
    struct tracking record = {TRACK_MAP, time, .mapping = mapping};
    size_t kept = 0;
    vector_each(known, &process->mappings)
        if (known->mapping.start == mapping.start && known->mapping.end == mapping.end &&
            known->mapping.binary == mapping.binary && known->time <= time)
            return NULL;
    vector_each(known, &process->mappings)
        if (known->mapping.end <= mapping.start || known->mapping.start >= mapping.end)
            process->mappings.items[kept++] = *known;
    process->mappings.count = kept;
    TRY_ALLOC(vector_push(&process->mappings, record));
    return track(harvester, thread, record);
}

static void take_into(struct cursor *body, void *copy, size_t size)
{
    struct cursor part = cursor_slice(body, size);
    memcpy(copy, part.data, part.size);
}

static struct usp_error *take_region(struct harvester *harvester, struct thread *thread,
                                     struct cursor *body, uint64_t time)
{
    struct region_message message = {0};
    take_into(body, &message, offsetof(struct region_message, path));
    struct mapped_file mapped = {
        thread->process->pid, thread->tid,      message.start,  message.end,   message.file_offset,
        cursor_string(body),  message.build_id, message.device, message.inode, .time = time};
    if (!message.number || message.number >= MAX_REGIONS || message.start >= message.end ||
        message.build_id.size > BUILD_ID_MAX_SIZE)
        cursor_fail(body);
    if (body->failed)
        return NULL;
    if (mapped.path[0] == '/' && !mapped.inode)
        TRY(resolve_links(harvester, &mapped));
    struct mapped_binary binary;
    TRY(binary_set_map(harvester->binaries, &mapped, &binary));
    TRY(harvester->consumer->binary(harvester->consumer->context, &mapped, &binary));
    struct mapping mapping = {mapped.start, mapped.end, binary.offset, binary.info->id};
    TRY_ALLOC(vector_resize(&thread->regions, MAX(thread->regions.count, message.number + 1)));
    thread->regions.items[message.number] =
        (struct region){mapping, binary.info->kind == BINARY_JIT};
    return track_mapping(harvester, thread, mapping, time);
}

static struct frame unpack_frame(const struct harvester *harvester, const struct thread *thread,
                                 uint64_t packed, uint64_t time)
{
    size_t number = packed >> FRAME_REGION_SHIFT;
    const struct region *region =
        number < thread->regions.count ? &thread->regions.items[number] : &(struct region){0};
    struct frame frame = {(packed & FRAME_ADDRESS_MASK) - region->mapping.start +
                              region->mapping.offset,
                          region->mapping.binary, packed >> FRAME_RETURN_SHIFT & 1};
    if (region->is_generated)
        frame.offset = frame.is_return +
                       harvester->consumer->jit_offset(harvester->consumer->context, frame.binary,
                                                       frame_lookup_offset(&frame), time);
    return frame;
}

static struct usp_error *take_sample(struct harvester *harvester, struct thread *thread,
                                     struct cursor *body, uint64_t time)
{
    struct sample_message message = {0};
    take_into(body, &message, sizeof(message));
    size_t depth = message.shared_depth + cursor_left(body) / sizeof(uint64_t);
    if (message.shared_depth > thread->stack.count || depth > MAX_STACK_DEPTH ||
        message.status >= STACK_STATUS_COUNT)
        cursor_fail(body);
    if (body->failed)
        return NULL;
    TRY_ALLOC(vector_resize(&thread->stack, depth) && vector_reserve(&harvester->frames, depth));
    for (size_t i = depth; i > message.shared_depth; i--)
        thread->stack.items[i - 1] = cursor_u64(body);
    for (size_t i = 0; i < depth; i++)
        harvester->frames.items[depth - 1 - i] =
            unpack_frame(harvester, thread, thread->stack.items[i], time);
    struct sample sample = {
        .cpu = MAX(message.cpu, CPU_UNKNOWN),
        .time = time,
        .period = message.period,
        .thread = {thread->process->pid, thread->tid, thread->name, thread->process->name,
                   thread->labels},
        .status = message.status,
        .depth = depth,
        .frames = harvester->frames.items,
    };
    harvester->sampled_time += message.period;
    if (time < harvester->skipped_until)
        return NULL;
    return harvester->consumer->sample(harvester->consumer->context, 0, &sample);
}

static struct usp_error *take_message(struct harvester *harvester, struct thread *thread,
                                      const struct message_head *head, struct cursor *body)
{
    if (head->kind == MESSAGE_SAMPLE)
        return take_sample(harvester, thread, body, head->time);
    if (head->kind == MESSAGE_REGION)
        return take_region(harvester, thread, body, head->time);
    const char *text = cursor_string(body);
    if (head->kind == MESSAGE_LABELS && body->size <= MAX_LABELS_SIZE) {
        free(TAKE(thread->labels));
        TRY_ALLOC(!*text || (thread->labels = strdup(text)));
    } else if (head->kind == MESSAGE_NAME && body->size <= THREAD_NAME_SIZE) {
        memcpy(thread->name, text, strlen(text) + 1);
        if (thread->tid == thread->process->pid)
            memcpy(thread->process->name, thread->name, sizeof(thread->name));
        return track(harvester, thread, (struct tracking){TRACK_COMM, head->time, .comm = text});
    } else {
        cursor_fail(body);
    }
    return NULL;
}

static struct usp_error *note_loss(struct harvester *harvester, enum loss_cause cause,
                                   uint64_t count)
{
    struct note note = {NOTE_LOSS, clock_now(), 0, CPU_UNKNOWN, cause, count};
    return harvester->consumer->note(harvester->consumer->context, &note);
}

/* Works on a copy, which the other side cannot change meanwhile. */
static struct usp_error *take_messages(struct harvester *harvester, struct thread *thread)
{
    struct channel *channel = thread->channel;
    uint64_t size = atomic_load_explicit(&channel->written, memory_order_acquire) - thread->read;
    thread->is_corrupt = size > thread->capacity;
    if (!size || thread->is_corrupt)
        return NULL;
    size_t start = thread->read & (thread->capacity - 1);
    size_t before_end = MIN(size, thread->capacity - start);
    harvester->messages.size = 0;
    buffer_put(&harvester->messages, channel->data + start, before_end);
    buffer_put(&harvester->messages, channel->data, size - before_end);
    TRY(buffer_check(&harvester->messages));
    atomic_store_explicit(&channel->read, thread->read += size, memory_order_release);

    struct cursor messages = cursor_over(harvester->messages.data, size);
    while (cursor_left(&messages) && !thread->is_corrupt) {
        struct message_head head;
        head.kind = cursor_u32(&messages);
        head.size = cursor_u32(&messages);
        head.time = cursor_u64(&messages);
        struct cursor body = cursor_slice(&messages, head.size);
        if (!body.failed)
            TRY(take_message(harvester, thread, &head, &body));
        thread->is_corrupt = body.failed;
    }
    return NULL;
}

static struct usp_error *drain_thread(struct harvester *harvester, struct thread *thread)
{
    if (thread->is_corrupt)
        return NULL;
    TRY(take_messages(harvester, thread));
    if (thread->is_corrupt)
        return note_loss(harvester, LOSS_TRACKING, 1);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t lost = atomic_load_explicit(&thread->channel->lost[cause], memory_order_relaxed);
        if (lost > thread->lost[cause])
            TRY(note_loss(harvester, cause, lost - thread->lost[cause]));
        thread->lost[cause] = lost;
    }
    return NULL;
}

struct usp_error *harvester_drain(struct harvester *harvester)
{
    for (size_t i = harvester->threads.count; i--;) {
        struct thread *thread = harvester->threads.items[i];
        bool has_ended = thread->channel->is_closed || thread->process->has_ended;
        TRY(drain_thread(harvester, thread));
        if (!has_ended)
            continue;
        /* A pid that has been taken over lives on. */
        if (!thread->process->has_ended || thread->tid != thread->process->pid)
            TRY(track(harvester, thread, (struct tracking){TRACK_EXIT, clock_now()}));
        harvester->threads.items[i] = harvester->threads.items[--harvester->threads.count];
        free_thread(harvester, thread);
    }
    return NULL;
}

void harvester_find_ended(struct harvester *harvester)
{
    vector_each(thread, &harvester->threads)
        if (kill((*thread)->process->pid, 0) && errno == ESRCH)
            (*thread)->channel->is_closed = true;
}

void harvester_skip_until(struct harvester *harvester, uint64_t time)
{
    harvester->skipped_until = time;
}

uint64_t harvester_sampled_time(const struct harvester *harvester)
{
    return harvester->sampled_time;
}
