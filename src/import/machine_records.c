/* Reads the kernel's tracking records into pending changes. */
#include <sys/sysmacros.h>

#include "base/text.h"
#include "import/pending_change.h"

struct parsed_change {
    struct tracking tracking;
    struct mapped_file file;
    bool is_kernel_symbol;
    const char *text; /* NULL if there is no change to hold */
};

static void parse_file_identity(struct cursor *body, uint16_t misc, struct mapped_file *file)
{
    struct cursor identity = cursor_slice(body, BUILD_ID_FIELD_SIZE);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        uint8_t size = (uint8_t)cursor_u32(&identity);
        const uint8_t *bytes = cursor_take(&identity, size);
        if (bytes)
            memcpy(file->build_id.bytes, bytes, file->build_id.size = size);
    } else {
        uint32_t major = cursor_u32(&identity), minor = cursor_u32(&identity);
        file->device = makedev(major, minor);
        file->inode = cursor_u64(&identity);
        file->inode_generation = cursor_u64(&identity);
    }
    cursor_u64(body); /* protection and flags */
}

static enum record_use parse_mapping(struct machine *machine, const struct perf_record *record,
                                     struct cursor *body, struct parsed_change *change)
{
    struct mapped_file *file = &change->file;
    change->tracking.kind = TRACK_MAP;
    change->tracking.pid = file->pid = (int32_t)cursor_u32(body);
    change->tracking.tid = file->tid = (int32_t)cursor_u32(body);
    file->start = cursor_u64(body);
    file->end = file->start + cursor_u64(body);
    file->file_offset = cursor_u64(body);
    if (record->type == PERF_RECORD_MMAP2)
        parse_file_identity(body, record->misc, file);
    const char *path = cursor_string(body);
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_KERNEL && starts_with(path, KERNEL_MAP_NAME)) {
        machine->kernel_build_id = file->build_id;
        /* The offset is the address of the symbol that ends the name. */
        if (!strcmp(path, KERNEL_MAP_NAME "_text"))
            machine->kernel_text = file->file_offset;
    }
    bool is_user = mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN;
    if (!is_user || (record->misc & PERF_RECORD_MISC_MMAP_DATA) || file->end <= file->start)
        return RECORD_IS_TO_CARRY;
    change->text = path;
    return RECORD_IS_USED_UP;
}

static void parse_task(const struct perf_record *record, struct cursor *body,
                       struct tracking *tracking)
{
    tracking->kind = record->type == PERF_RECORD_FORK ? TRACK_FORK : TRACK_EXIT;
    tracking->pid = (int32_t)cursor_u32(body);
    tracking->parent_pid = (int32_t)cursor_u32(body);
    tracking->tid = (int32_t)cursor_u32(body);
    tracking->parent_tid = (int32_t)cursor_u32(body);
}

static enum record_use parse_change(struct machine *machine, const struct perf_record *record,
                                    struct cursor *body, struct parsed_change *change)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return parse_mapping(machine, record, body, change);
    case PERF_RECORD_COMM:
        change->tracking.kind = record->misc & PERF_RECORD_MISC_COMM_EXEC ? TRACK_EXEC : TRACK_COMM;
        change->tracking.pid = (int32_t)cursor_u32(body);
        change->tracking.tid = (int32_t)cursor_u32(body);
        change->text = cursor_string(body);
        return RECORD_IS_USED_UP;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        parse_task(record, body, &change->tracking);
        change->text = "";
        return RECORD_IS_USED_UP;
    case PERF_RECORD_KSYMBOL: {
        change->is_kernel_symbol = true;
        change->file.start = cursor_u64(body);
        change->file.end = change->file.start + cursor_u32(body);
        cursor_u16(body);
        if (!(cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
            change->text = cursor_string(body);
        return RECORD_IS_TO_CARRY;
    }
    default:
        return RECORD_IS_TO_CARRY;
    }
}

static struct usp_error *hold(struct machine *machine, const struct parsed_change *parsed,
                              uint64_t moment)
{
    size_t text_size = strlen(parsed->text) + 1;
    AUTO_FREE struct pending_change *change = malloc(sizeof(*change) + text_size);
    TRY_ALLOC(change);
    *change = (struct pending_change){moment, machine->change_count++, parsed->tracking,
                                      parsed->file, parsed->is_kernel_symbol};
    memcpy(change->text, parsed->text, text_size);
    if (!machine->pending.count || moment < machine->first_pending_moment)
        machine->first_pending_moment = moment;
    TRY_ALLOC(vector_push(&machine->pending, change));
    machine->pending_size += pending_change_size(TAKE(change));
    return NULL;
}

struct usp_error *machine_read_record(struct machine *machine, const struct perf_record *record,
                                      struct bytes body, uint64_t time, uint64_t moment,
                                      enum record_use *use)
{
    struct cursor cursor = cursor_over(body.data, body.size);
    struct parsed_change change = {.tracking.time = time};
    *use = parse_change(machine, record, &cursor, &change);
    if (cursor.failed)
        *use = RECORD_IS_MALFORMED;
    if (cursor.failed || !change.text)
        return NULL;
    TRY(hold(machine, &change, moment));
    /* perf makes up a fork for each process that was running, and then lists all its mappings. */
    bool is_made_up = !moment || (record->misc & PERF_RECORD_MISC_FORK_EXEC);
    if (record->type == PERF_RECORD_FORK && is_made_up &&
        change.tracking.pid == change.tracking.tid) {
        change.tracking.kind = TRACK_EXEC;
        TRY(hold(machine, &change, moment));
    }
    return NULL;
}
