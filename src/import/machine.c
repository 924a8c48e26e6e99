#include "import/machine.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "binary/own_kernel.h"
#include "import/pending_change.h"
#include "model/properties.h"

/* The registers that perf asks for on x86-64: all but four segment registers. */
#define X86_64_REGISTER_MASK 0xff0fff
#define FILES_TO_RECOGNISE 2
#define FILES_TO_TRY 64

void machine_free(struct machine *machine)
{
    vector_each(change, &machine->pending)
        free(*change);
    vector_free(&machine->pending);
    if (machine->symbolizer)
        symbolizer_free(machine->symbolizer);
    if (machine->tables)
        table_store_free(machine->tables);
    binary_set_free(machine->binaries);
    timeline_free(machine->timeline);
}

static enum recorded_arch arch_of(const struct perf_header *header)
{
    const char *arch = header->arch;
    if (!arch) {
        vector_each(event, &header->events)
            if (((*event)->layout.user_register_mask & 0xffffffffff) == X86_64_REGISTER_MASK)
                return ARCH_X86;
        return ARCH_OTHER;
    }
    if (starts_with(arch, "x86") || !strcmp(arch, "amd64") ||
        (*arch == 'i' && ends_with(arch, "86")))
        return ARCH_X86;
    return starts_with(arch, "arm") || starts_with(arch, "aarch64") ? ARCH_ARM : ARCH_OTHER;
}

static bool is_since_boot(uint64_t wall_time)
{
    return !wall_time || wall_time > clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
}

/*
 * A killed perf never wrote the host's name. Its file is from here if it was written since the
 * boot, the kernel is at the same address, and mapped files have the same devices and inodes.
 */
static bool looks_recorded_here(const struct machine *machine)
{
    unsigned tried = 0, recognised = 0;
    vector_each(change, &machine->pending) {
        const struct mapped_file *file = &(*change)->file;
        struct stat status;
        if (!file->inode)
            continue;
        recognised += !stat((*change)->text, &status) && status.st_ino == file->inode &&
                      status.st_dev == file->device;
        if (recognised == FILES_TO_RECOGNISE || ++tried == FILES_TO_TRY)
            break;
    }
    return recognised == FILES_TO_RECOGNISE && is_since_boot(machine->recorded_at) &&
           (!machine->kernel_text || machine->kernel_text == own_kernel_text());
}

static bool was_recorded_here(const struct machine *machine)
{
    const struct perf_header *header = machine->header;
    struct utsname here;
    if (!header->host)
        return looks_recorded_here(machine);
    return header->release && header->arch && !uname(&here) &&
           !strcmp(header->host, here.nodename) && !strcmp(header->release, here.release) &&
           !strcmp(header->arch, here.machine);
}

static struct usp_error *open_binaries(struct machine *machine)
{
    const struct import_options *options = machine->job->options;
    struct binary_set_options set_options = {
        .is_this_machine = was_recorded_here(machine),
        .recorded_at = machine->recorded_at,
        .symfs = options->symfs,
        .use_debuginfod = options->use_debuginfod,
        .observer = options->observer,
    };
    return binary_set_new(&set_options, &machine->binaries);
}

static struct usp_error *define_kernel(struct machine *machine)
{
    struct binary_info like = {.kind = BINARY_KERNEL, .path = "[kernel]"};
    like.build_id =
        machine->kernel_build_id.size ? machine->kernel_build_id : machine->header->kernel_build_id;
    const struct binary_info *kernel;
    TRY(binary_set_add(machine->binaries, &like, &kernel));
    machine->kernel = kernel->id;
    TRY(spool_define_binary(machine->job->source, kernel));
    if (!machine->kernel_text)
        return NULL;
    char address[24];
    snprintf(address, sizeof(address), "0x%" PRIx64, machine->kernel_text);
    return spool_set_property(machine->job->source, PROPERTY_KERNEL_TEXT, address);
}

struct usp_error *machine_start(struct machine *machine)
{
    if (machine->timeline)
        return NULL;
    machine->arch = arch_of(machine->header);
    TRY_ALLOC(machine->timeline = timeline_new());
    TRY(open_binaries(machine));
    TRY(define_kernel(machine));
    TRY_ALLOC(machine->tables = table_store_new(machine->binaries));
    struct symbolizer_options options = machine->job->options->symbols;
    options.kallsyms = options.kallsyms ?: machine->kallsyms;
    options.kernel_text = machine->kernel_text;
    options.observer = machine->job->options->observer;
    return symbolizer_new(&options, machine->binaries, spool_symbol_sink(machine->job->source),
                          &machine->symbolizer);
}

static struct usp_error *find_binary(struct machine *machine, struct pending_change *change)
{
    struct mapped_file *file = &change->file;
    struct mapped_binary binary;
    file->path = change->text;
    if (!file->build_id.size)
        file->build_id = perf_header_build_id(machine->header, file->path);
    TRY(binary_set_map(machine->binaries, file, &binary));
    if (binary.is_new)
        TRY(spool_define_binary(machine->job->source, binary.info));
    change->tracking.mapping =
        (struct mapping){file->start, file->end, binary.offset, binary.info->id};
    return symbolizer_saw_mapping(machine->symbolizer, file, binary.info);
}

static struct usp_error *apply(struct machine *machine, struct pending_change *change)
{
    struct tracking *tracking = &change->tracking;
    if (change->is_kernel_symbol)
        return symbolizer_add_kernel_symbol(machine->symbolizer, change->file.start,
                                            change->file.end - change->file.start, change->text);
    if (tracking->kind == TRACK_MAP)
        TRY(find_binary(machine, change));
    else if (tracking->kind == TRACK_COMM || tracking->kind == TRACK_EXEC)
        tracking->comm = change->text;
    TRY(spool_add_tracking(machine->job->source, tracking));
    tracking->time = change->moment;
    TRY(timeline_apply(machine->timeline, tracking));
    if (tracking->kind == TRACK_EXEC ||
        (tracking->kind == TRACK_EXIT && !timeline_is_alive(machine->timeline, tracking->pid)))
        binary_set_end_process(machine->binaries, tracking->pid);
    return NULL;
}

static int compare_changes(const void *left, const void *right)
{
    const struct pending_change *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(a->moment, b->moment) ?: COMPARE(a->serial, b->serial);
}

struct usp_error *machine_advance(struct machine *machine, uint64_t until)
{
    struct usp_error *error = NULL;
    size_t kept = 0;
    vector_sort(&machine->pending, compare_changes);
    vector_each(change, &machine->pending) {
        if (error || (*change)->moment > until) {
            machine->pending.items[kept++] = *change;
            continue;
        }
        error = apply(machine, *change);
        machine->pending_size -= pending_change_size(*change);
        free(*change);
    }
    machine->pending.count = kept;
    if (kept)
        machine->first_pending_moment = machine->pending.items[0]->moment;
    return error;
}
