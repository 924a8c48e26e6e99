#include "capture/census.h"

#include <bpf/bpf.h>
#include <sys/sysmacros.h>

#include "capture/loader.h"

#define MMAP2_BUILD_ID_SIZE 20

struct trust {
    uint64_t verified;     /* when its mappings were last known in full; 0 for never */
    uint64_t trusted_from; /* the timeline may be wrong for earlier times */
    uint64_t vouched;      /* its latest stack that was trusted, which may still be parked */
    bool is_in_exec;       /* nothing has been mapped since */
};

struct usp_error *census_init(struct census *census, struct capture *capture, int wake_fd)
{
    *census = (struct census){.capture = capture, .timeline = timeline_new()};
    TRY_ALLOC(census->timeline);
    if (capture->programs)
        TRY_ALLOC(census->loader =
                      loader_new(capture->programs, capture->binaries, census->timeline,
                                 capture->options.table_memory, wake_fd));
    return NULL;
}

void census_free(struct census *census)
{
    map_each(entry, &census->processes)
        free(entry->pointer);
    map_free(&census->processes);
    map_free(&census->members);
    vector_free(&census->news);
    vector_free(&census->ended);
    vector_free(&census->births);
    loader_free(census->loader);
    timeline_free(census->timeline);
}

static struct usp_error *announce(struct census *census, struct tracking record)
{
    const struct capture_consumer *consumer = &census->capture->consumer;
    struct stored_tracking stored = {record};
    snprintf(stored.comm, sizeof(stored.comm), "%s", record.comm ? record.comm : "");
    TRY_ALLOC(vector_push(&census->news, stored));
    TRY(timeline_apply(census->timeline, &record));
    return consumer->tracking(consumer->context, &record);
}

static struct usp_error *set_trust(struct census *census, int32_t pid, struct trust trust)
{
    struct trust *kept = map_get_pointer(&census->processes, pid);
    if (!kept) {
        AUTO_FREE struct trust *added = malloc(sizeof(*added));
        TRY_ALLOC(added && map_put_pointer(&census->processes, pid, added));
        kept = TAKE(added);
    }
    *kept = trust;
    return NULL;
}

static struct trust trust_in(const struct census *census, int32_t pid)
{
    const struct trust *trust = map_get_pointer(&census->processes, pid);
    return trust ? *trust : (struct trust){0};
}

struct usp_error *census_enlist(struct census *census, struct member member, uint32_t target)
{
    TRY_ALLOC(map_put(&census->members, member.tid, (uint64_t)target << 32 | (uint32_t)member.pid));
    return NULL;
}

uint32_t census_target_of(const struct census *census, int32_t tid)
{
    return map_get(&census->members, tid) >> 32;
}

struct usp_error *census_list(const struct census *census, uint32_t target, member_list *members)
{
    map_each(entry, &census->members) {
        uint32_t own = entry->value >> 32;
        if (own != NO_TARGET && (target == ALL_TARGETS || own == target))
            TRY_ALLOC(vector_push(members, (struct member){(int32_t)entry->value, entry->key}));
    }
    return NULL;
}

static struct usp_error *announce_mapping(struct census *census, const struct mapped_file *mapped,
                                          uint64_t time)
{
    const struct capture_consumer *consumer = &census->capture->consumer;
    struct mapped_binary binary;
    TRY(binary_set_map(census->capture->binaries, mapped, &binary));
    TRY(consumer->binary(consumer->context, mapped, &binary));
    if (binary.is_new && census->loader)
        loader_forget_binary(census->loader, binary.info->id);
    return announce(census, (struct tracking){TRACK_MAP, time, mapped->pid, mapped->tid,
                                              .mapping = {mapped->start, mapped->end, binary.offset,
                                                          binary.info->id}});
}

static struct usp_error *take_mmap(struct census *census, struct cursor *body, uint16_t misc,
                                   uint64_t time)
{
    struct mapped_file mapped = {.time = time + census->capture->clock_offset};
    mapped.pid = cursor_u32(body);
    mapped.tid = cursor_u32(body);
    mapped.start = cursor_u64(body);
    mapped.end = mapped.start + cursor_u64(body);
    mapped.file_offset = cursor_u64(body);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        uint8_t size = cursor_u32(body);
        const uint8_t *bytes = cursor_take(body, MMAP2_BUILD_ID_SIZE);
        if (bytes)
            memcpy(mapped.build_id.bytes, bytes,
                   mapped.build_id.size = MIN(size, MMAP2_BUILD_ID_SIZE));
    } else {
        uint32_t major = cursor_u32(body), minor = cursor_u32(body);
        mapped.device = makedev(major, minor);
        mapped.inode = cursor_u64(body);
        mapped.inode_generation = cursor_u64(body);
    }
    cursor_take(body, 2 * sizeof(uint32_t)); /* protection and flags */
    mapped.path = cursor_string(body);
    struct trust *trust = map_get_pointer(&census->processes, mapped.pid);
    if (trust)
        trust->is_in_exec = false;
    return body->failed || !mapped.pid ? NULL : announce_mapping(census, &mapped, time);
}

/* The thread that calls exec takes the main thread's id, with no record of its own id's end. */
static struct usp_error *keep_only_main_thread(struct census *census, int32_t pid)
{
    if (map_find(&census->members, pid))
        return NULL;
    map_each(entry, &census->members) {
        if ((int32_t)entry->value == pid) {
            uint32_t target = entry->value >> 32;
            map_remove(&census->members, entry->key);
            return census_enlist(census, (struct member){pid, pid}, target);
        }
    }
    return NULL;
}

static struct usp_error *take_comm(struct census *census, struct cursor *body, uint16_t misc,
                                   uint64_t time)
{
    struct tracking record = {misc & PERF_RECORD_MISC_COMM_EXEC ? TRACK_EXEC : TRACK_COMM, time};
    record.pid = cursor_u32(body);
    record.tid = cursor_u32(body);
    record.comm = cursor_string(body);
    if (!record.pid)
        return NULL;
    if (record.kind == TRACK_EXEC) {
        binary_set_end_process(census->capture->binaries, record.pid);
        TRY(keep_only_main_thread(census, record.pid));
        /* What came before may have been in doubt, and stacks from then may still be parked. */
        struct trust before = trust_in(census, record.pid);
        bool was_sound = before.verified > census->last_loss;
        TRY(set_trust(
            census, record.pid,
            (struct trust){time, was_sound ? before.trusted_from : time, .is_in_exec = true}));
    }
    return announce(census, record);
}

static struct usp_error *end_thread(struct census *census, struct member member, uint64_t time)
{
    map_remove(&census->members, member.tid);
    TRY(announce(census, (struct tracking){TRACK_EXIT, time, member.pid, member.tid}));
    if (!timeline_is_alive(census->timeline, member.pid)) {
        binary_set_end_process(census->capture->binaries, member.pid);
        TRY_ALLOC(vector_push(&census->ended, member.pid));
    }
    return NULL;
}

static bool is_in_exec(const struct census *census, int32_t pid)
{
    struct trust trust = trust_in(census, pid);
    return trust.is_in_exec && trust.verified > census->last_loss && !census->may_have_lost;
}

/*
 * When exec changes a process's privileges, the kernel takes its own perf events away and reports
 * an exit. Events of the whole machine go on seeing it.
 */
static struct usp_error *take_false_exit(struct census *census, struct member member, uint64_t time)
{
    struct capture *capture = census->capture;
    if (census_target_of(census, member.tid) != NO_TARGET && !census->has_met_setuid) {
        struct thread_info thread = {member.pid, member.tid};
        timeline_name_thread(census->timeline, &thread, time);
        observer_notice(capture->options.observer,
                        "the kernel stopped the recording of %s (process %d), as it does for a "
                        "setuid or unreadable program; as root, use -p once it runs, or -a",
                        thread.comm, member.pid);
        census->has_met_setuid = true;
    }
    if (capture->tracks_machine)
        return census_enlist(census, member, NO_TARGET);
    /* Probes would go on, with mappings that nothing keeps current. */
    if (capture->programs)
        bpf_map_delete_elem(capture->programs->targets, &(uint32_t){TARGET_PROCESS(member.pid)});
    return end_thread(census, member, time);
}

static struct usp_error *take_fork_or_exit(struct census *census, struct cursor *body, bool is_fork,
                                           uint64_t time)
{
    struct tracking record = {TRACK_FORK, time};
    record.pid = cursor_u32(body);
    record.parent_pid = cursor_u32(body);
    record.tid = cursor_u32(body);
    record.parent_tid = cursor_u32(body);
    struct member member = {record.pid, record.tid};
    if (record.pid <= 0)
        return NULL;
    if (!is_fork && record.tid == record.pid && is_in_exec(census, record.pid))
        return take_false_exit(census, member, time);
    if (!is_fork)
        return end_thread(census, member, time);
    uint32_t target = census_target_of(census, record.parent_tid);
    if (record.pid != record.parent_pid) {
        if (census->capture->options.no_inherit && target != NO_TARGET)
            return NULL;
        struct trust parent = trust_in(census, record.parent_pid);
        TRY(set_trust(census, record.pid,
                      (struct trust){time >= parent.trusted_from ? parent.verified : 0}));
    }
    TRY(census_enlist(census, member, target));
    if (census->capture->keeps_births)
        TRY_ALLOC(vector_push(&census->births, (struct birth){member, record.parent_tid, time}));
    return announce(census, record);
}

static struct usp_error *take_kernel_symbol(struct census *census, struct cursor *body)
{
    const struct capture_consumer *consumer = &census->capture->consumer;
    uint64_t address = cursor_u64(body), size = cursor_u32(body);
    cursor_u16(body);
    if (cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
        return NULL;
    return consumer->kernel_symbol(consumer->context, address, size, cursor_string(body));
}

struct usp_error *census_take_record(struct census *census, struct cursor record, uint64_t time)
{
    uint32_t type = cursor_u32(&record);
    uint16_t misc = cursor_u16(&record);
    cursor_u16(&record);
    switch (type) {
    case PERF_RECORD_MMAP2:
        return take_mmap(census, &record, misc, time);
    case PERF_RECORD_COMM:
        return take_comm(census, &record, misc, time);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return take_fork_or_exit(census, &record, type == PERF_RECORD_FORK, time);
    case PERF_RECORD_KSYMBOL:
        return take_kernel_symbol(census, &record);
    default:
        return NULL;
    }
}

struct rereading {
    struct census *census;
    int32_t pid;
    uint64_t time;        /* from which the result holds; 0 until the first mapping is seen */
    uint64_t right_until; /* what is known up to this time stays as it is */
    uint64_t covered;
    bool is_fresh; /* nothing is known of the process, so there is nothing to unmap */
};

static uint64_t time_of_corrections(const struct rereading *reading)
{
    return MAX(reading->time, reading->right_until + 1);
}

static struct usp_error *clear_until(struct rereading *reading, uint64_t address)
{
    if (reading->is_fresh || reading->covered >= address)
        return NULL;
    return announce(reading->census,
                    (struct tracking){TRACK_UNMAP, time_of_corrections(reading), reading->pid,
                                      reading->pid, .mapping = {reading->covered, address}});
}

static struct usp_error *take_listed_mapping(void *context, struct mapped_file *mapped)
{
    struct rereading *reading = context;
    struct census *census = reading->census;
    /* Asked after the list was read, so the list has held at least since then. */
    if (!reading->time) {
        uint64_t now = capture_now(census->capture);
        reading->time =
            census->loader ? loader_last_change(census->loader, reading->pid, now) : now;
    }
    TRY(clear_until(reading, mapped->start));
    reading->covered = mapped->end;
    return announce_mapping(census, mapped, time_of_corrections(reading));
}

static struct usp_error *read_threads(struct census *census, int32_t pid, uint64_t time)
{
    CLEANUP(vector_free) id_list tids = {0};
    TRY(list_threads(pid, &tids));
    vector_each(tid, &tids) {
        char name[TASK_NAME_SIZE] = "";
        if (!read_thread_name(pid, *tid, name) && !is_thread_alive(pid, *tid))
            continue;
        bool starts_image = *tid == pid && !timeline_is_alive(census->timeline, pid);
        TRY(announce(census, (struct tracking){starts_image ? TRACK_EXEC : TRACK_COMM, time, pid,
                                               *tid, .comm = name}));
        if (!map_find(&census->members, *tid))
            TRY(census_enlist(census, (struct member){pid, *tid}, NO_TARGET));
    }
    return NULL;
}

/* Stacks are parked out of order, so another thread's may be older than the first to be seen. */
static uint64_t start_of_history(const struct census *census, int32_t pid, uint64_t seen)
{
    if (!census->loader || timeline_image(census->timeline, pid, seen))
        return seen;
    uint64_t changed = loader_last_change(census->loader, pid, seen);
    return MIN(seen, changed);
}

/* `holds_from` is 0 unless every later change is known to be on its way. */
static struct usp_error *read_process(struct census *census, int32_t pid, uint64_t seen,
                                      uint64_t holds_from)
{
    uint64_t started = capture_now(census->capture);
    struct rereading reading = {census, pid, holds_from, trust_in(census, pid).vouched,
                                .is_fresh = !timeline_is_alive(census->timeline, pid)};
    /* A zombie still has a name, but no mappings to take the place of those that it had. */
    if (reading.is_fresh && !holds_from && timeline_image(census->timeline, pid, seen) &&
        !is_thread_alive(pid, pid))
        return NULL;
    TRY(read_threads(census, pid, holds_from ? seen : start_of_history(census, pid, seen)));
    AUTO(usp_error) *error = visit_code_mappings(pid, take_listed_mapping, &reading);
    enum usp_code code = usp_error_code(error);
    if (code == USP_ERROR_NOT_FOUND || code == USP_ERROR_PERMISSION)
        return NULL;
    if (error)
        return TAKE(error);
    TRY(clear_until(&reading, UINT64_MAX));
    return set_trust(census, pid, (struct trust){started, reading.time, reading.right_until});
}

struct usp_error *census_adopt(struct census *census, int32_t pid, uint64_t time)
{
    return read_process(census, pid, time, time);
}

struct usp_error *census_adopt_late(struct census *census, struct member member)
{
    if (!map_find(&census->members, member.tid))
        return NULL;
    if (!is_thread_alive(member.pid, member.tid))
        return end_thread(census, member, capture_now(census->capture));
    if (census->loader)
        loader_forget_process(census->loader, member.pid);
    return census_adopt(census, member.pid, census->caught_up);
}

struct usp_error *census_vouch(struct census *census, int32_t pid, uint64_t time, bool *is_trusted)
{
    if (trust_in(census, pid).verified <= census->last_loss) {
        TRY(read_process(census, pid, time, 0));
        if (!timeline_is_alive(census->timeline, pid))
            TRY_ALLOC(vector_push(&census->ended, pid));
    }
    struct trust *trust = map_get_pointer(&census->processes, pid);
    *is_trusted = trust && trust->verified > census->last_loss && time >= trust->trusted_from;
    if (*is_trusted)
        trust->vouched = MAX(trust->vouched, time);
    return NULL;
}

void census_saw_move(struct census *census, int32_t pid, uint64_t address, uint64_t time)
{
    struct trust *trust = map_get_pointer(&census->processes, pid);
    if (trust && trust->verified < time &&
        image_find(timeline_image(census->timeline, pid, time), address, time))
        trust->verified = 0;
}

static struct usp_error *list_everyone(const struct census *census, member_list *members)
{
    map_each(entry, &census->members)
        TRY_ALLOC(vector_push(members, (struct member){(int32_t)entry->value, entry->key}));
    return NULL;
}

struct usp_error *census_suspect_all(struct census *census)
{
    CLEANUP(vector_free) member_list members = {0};
    census->last_loss = capture_now(census->capture);
    TRY(list_everyone(census, &members));
    vector_each(member, &members) {
        char name[TASK_NAME_SIZE];
        /* With BPF, a process is reread when one of its stacks is parked. */
        if (!read_thread_name(member->pid, member->tid, name) &&
            !is_thread_alive(member->pid, member->tid))
            TRY(end_thread(census, *member, census->last_loss));
        else if (!census->loader && trust_in(census, member->pid).verified <= census->last_loss)
            TRY(read_process(census, member->pid, census->last_loss, 0));
    }
    return NULL;
}

struct usp_error *census_dismiss(struct census *census, uint32_t target)
{
    CLEANUP(vector_free) member_list members = {0};
    TRY(census_list(census, target, &members));
    vector_each(member, &members)
        TRY(end_thread(census, *member, capture_now(census->capture)));
    return NULL;
}

void census_forget_ended(struct census *census)
{
    vector_each(pid, &census->ended) {
        if (timeline_is_alive(census->timeline, *pid))
            continue;
        free(map_get_pointer(&census->processes, *pid));
        map_remove(&census->processes, *pid);
        if (census->loader)
            loader_forget_process(census->loader, *pid);
    }
    census->ended.count = 0;
}
