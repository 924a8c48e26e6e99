#include "symbols/kernel_names.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"
#include "binary/build_id.h"
#include "binary/file_search.h"
#include "binary/forgive.h"
#include "binary/own_kernel.h"
#include "binary/safe_open.h"
#include "symbols/demangle.h"
#include "symbols/function_table.h"
#include "symbols/own_kallsyms.h"

#define MAX_ADDED_SYMBOLS 65536
#define MAX_ADDED_NAME_SIZE 256

struct added_symbol {
    uint64_t address, size;
    char *name;
};

struct kernel_names {
    struct binary_set *binaries;
    const struct observer *observer;
    const atomic_bool *stop;
    uint64_t recorded_text;
    bool is_prepared;

    struct kallsyms list;
    const char *list_source; /* NULL until one has been read */
    bool is_own_list;
    struct own_kallsyms own;
    bool are_modules_checked; /* in this run of look-ups */

    struct code_files image;
    struct function_table *image_functions;
    struct buffer provenance, scratch;

    pthread_mutex_t lock; /* guards `added` */
    VECTOR(struct added_symbol) added;
};

static struct usp_error *read_list(struct kernel_names *names, int fd, const char *path,
                                   const char *source)
{
    AUTO_CLOSE int file = fd;
    if (file < 0)
        return error_system(errno, "cannot open %s", path);
    kallsyms_free(&names->list);
    names->list_source = source;
    struct usp_error *error = kallsyms_read(&names->list, file, path, names->stop);
    if (error)
        kallsyms_free(&names->list);
    return error;
}

static struct usp_error *read_given_list(struct kernel_names *names, const char *path)
{
    TRY(read_list(names, open(path, O_RDONLY | O_CLOEXEC), path, "--kallsyms"));
    if (names->list.is_hidden)
        return error_new(USP_ERROR_FORMAT, "%s has no addresses; copy " OWN_KALLSYMS " as root",
                         path);
    if (!names->list.symbols.count)
        return error_new(USP_ERROR_FORMAT, "%s is not a copy of " OWN_KALLSYMS, path);
    return NULL;
}

static struct usp_error *read_own_list(struct kernel_names *names)
{
    names->list_source = "kallsyms";
    names->is_own_list = true;
    return own_kallsyms_read(&names->own, &names->list, names->stop);
}

static struct usp_error *read_list_in_perf_cache(struct kernel_names *names,
                                                 const struct build_id *id)
{
    char folder[PATH_MAX], path[PATH_MAX + 128];
    struct stat status;
    if (!id->size || !perf_cache_folder(folder))
        return NULL;
    snprintf(path, sizeof(path), "%s/[kernel.kallsyms]/%s/kallsyms", folder,
             build_id_format(id).text);
    return forgive(
        read_list(names, open_regular(OWN_ROOT, path, &status), path, "kallsyms in perf's cache"));
}

static struct usp_error *check_image(const struct elf_file *image, const struct build_id *wanted)
{
    if (!wanted->size || build_id_matches(wanted, elf_file_build_id(image)))
        return NULL;
    return error_new(USP_ERROR_FORMAT, "%s is another kernel: its build ID is not %s",
                     elf_file_name(image), build_id_format(wanted).text);
}

struct usp_error *kernel_names_new(const struct symbolizer_options *options,
                                   struct binary_set *binaries, const atomic_bool *stop,
                                   struct kernel_names **names)
{
    struct kernel_names *made = *names = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct kernel_names){binaries, options->observer, stop, options->kernel_text,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (options->kallsyms)
        TRY(read_given_list(made, options->kallsyms));
    if (!options->vmlinux)
        return NULL;
    struct usp_error *error = elf_file_open(options->vmlinux, &made->image.debug);
    if (error)
        return error_wrap(error, "--vmlinux needs an uncompressed kernel image");
    struct build_id own = own_kernel_build_id();
    return binary_set_options(binaries)->is_live ? check_image(made->image.debug, &own) : NULL;
}

void kernel_names_free(struct kernel_names *names)
{
    if (!names)
        return;
    kallsyms_free(&names->list);
    kallsyms_free(&names->own.generated);
    function_table_free(names->image_functions);
    code_files_close(&names->image);
    buffer_free(&names->provenance);
    buffer_free(&names->scratch);
    vector_each(symbol, &names->added)
        free(symbol->name);
    vector_free(&names->added);
    free(names);
}

struct usp_error *kernel_names_add(struct kernel_names *names, uint64_t address, uint64_t size,
                                   const char *name)
{
    HOLD(&names->lock);
    if (!size || address + size < address)
        return NULL;
    AUTO_FREE char *copy = strndup(name, MAX_ADDED_NAME_SIZE);
    TRY_ALLOC(copy && vector_reserve(&names->added, names->added.count + 1));
    struct added_symbol *items = names->added.items;
    size_t first =
        vector_partition_point(&names->added, each, each->address + each->size <= address);
    size_t after = vector_partition_point(&names->added, each, each->address < address + size);
    if (first == after && names->added.count == MAX_ADDED_SYMBOLS)
        return NULL;
    for (size_t i = first; i < after; i++)
        free(items[i].name);
    memmove(&items[first + 1], &items[after], (names->added.count - after) * sizeof(*items));
    names->added.count += 1 - (after - first);
    items[first] = (struct added_symbol){address, size, TAKE(copy)};
    return NULL;
}

struct usp_error *kernel_names_prefetch(struct kernel_names *names)
{
    bool is_wanted = binary_set_options(names->binaries)->is_live && !names->list_source;
    return is_wanted ? read_own_list(names) : NULL;
}

static struct usp_error *choose_list(struct kernel_names *names, const struct binary_info *kernel)
{
    if (names->list_source)
        return NULL;
    struct build_id own = own_kernel_build_id();
    bool is_from_here = binary_set_is_from_here(names->binaries);
    if (kernel->build_id.size && own.size
            ? build_id_matches(&kernel->build_id, &own) && (is_from_here || names->recorded_text)
            : is_from_here)
        TRY(read_own_list(names));
    return names->list.symbols.count ? NULL : read_list_in_perf_cache(names, &kernel->build_id);
}

/* The kernel is moved at each boot, and its first segment of code starts at _text. */
static int64_t image_address_delta(const struct elf_file *image, uint64_t text)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(image, &count);
    for (size_t i = 0; i < count && text; i++)
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X))
            return (int64_t)(segments[i].p_vaddr - text);
    return 0;
}

static struct usp_error *choose_image(struct kernel_names *names, const struct binary_info *kernel)
{
    struct code_files *image = &names->image;
    uint64_t text = names->recorded_text ?: names->list.text;
    AUTO(usp_error) *refusal = image->debug ? check_image(image->debug, &kernel->build_id) : NULL;
    if (refusal) {
        observer_notice(names->observer, "%s", usp_error_message(refusal));
        code_files_close(image);
    }
    if (!image->debug && !names->list.symbols.count && text && kernel->build_id.size)
        TRY(binary_set_open_debug(names->binaries, kernel->id, &image->debug));
    if (image->debug && !text && names->list.is_hidden)
        code_files_close(image); /* there is no telling where it was loaded */
    if (!image->debug)
        return NULL;
    image->address_delta = image_address_delta(image->debug, text);
    return function_table_new(image, true, &names->image_functions);
}

static void describe_sources(struct kernel_names *names)
{
    struct buffer *out = &names->provenance;
    bool has_list = names->list.symbols.count;
    if (has_list || names->image.debug) {
        buffer_printf(out, "%s%s%s", names->image.debug ? "vmlinux" : "",
                      has_list && names->image.debug ? ", " : "",
                      has_list ? names->list_source : "");
    } else if (names->list.is_hidden) {
        buffer_put_text(out, NO_NAMES "kernel.kptr_restrict hid the addresses");
        observer_notice(names->observer,
                        "kernel functions have no names: " OWN_KALLSYMS " hides its addresses "
                        "(kernel.kptr_restrict is %ld); run as root or with CAP_SYSLOG, with that "
                        "setting below 2",
                        read_number(0, "/proc/sys/kernel/kptr_restrict"));
    } else {
        buffer_put_text(out, NO_NAMES "the kernel is not at hand; use --kallsyms or --vmlinux");
    }
}

struct usp_error *kernel_names_prepare(struct kernel_names *names, const struct binary_info *kernel)
{
    names->are_modules_checked = false;
    if (names->is_prepared)
        return NULL;
    names->is_prepared = true;
    TRY(choose_list(names, kernel));
    TRY(choose_image(names, kernel));
    describe_sources(names);
    return buffer_check(&names->provenance);
}

static bool find_added(struct kernel_names *names, uint64_t address,
                       struct function_symbol *function)
{
    HOLD(&names->lock);
    size_t after = vector_partition_point(&names->added, each, each->address <= address);
    const struct added_symbol *symbol = after ? &names->added.items[after - 1] : NULL;
    if (!symbol || address - symbol->address >= symbol->size)
        return false;
    names->scratch.size = 0;
    buffer_put_text(&names->scratch, symbol->name);
    function->start = symbol->address;
    function->size = symbol->size;
    function->name = buffer_text(&names->scratch);
    function->module = starts_with(symbol->name, "bpf_") ? "bpf" : NULL;
    return true;
}

static uint64_t shift_of(const struct kernel_names *names)
{
    return names->recorded_text && names->list.text ? names->recorded_text - names->list.text : 0;
}

/* A list from another boot says nothing of where modules and generated code were. */
static bool is_other_boot(const struct kernel_names *names)
{
    return shift_of(names) || (names->is_own_list && !binary_set_is_from_here(names->binaries));
}

static bool find_listed(struct kernel_names *names, uint64_t address,
                        struct function_symbol *function)
{
    uint64_t shift = shift_of(names);
    if (!kallsyms_find(&names->list, address - shift, function) ||
        (is_other_boot(names) && function->module))
        return false;
    function->start += shift;
    function->name = demangle(function->name, &names->scratch);
    return true;
}

static bool is_idle_loop(const char *name)
{
    static const char *const loops[] = {
        "do_idle",           "cpu_idle",           "cpu_idle_loop",
        "cpu_startup_entry", "cpuidle_enter",      "default_idle",
        "intel_idle",        "poll_idle",          "cpuidle_enter_state",
        "native_safe_halt",  "arch_cpu_idle",      "mwait_idle",
        "cpu_do_idle",       "acpi_idle_do_entry", "pv_native_safe_halt",
    };
    size_t length = strcspn(name, "."); /* compilers add ".constprop.0" and the like */
    for (size_t i = 0; i < ARRAY_SIZE(loops); i++)
        if (!strncmp(name, loops[i], length) && !loops[i][length])
            return true;
    return false;
}

static struct usp_error *find(struct kernel_names *names, uint64_t address,
                              struct function_symbol *function)
{
    if (find_added(names, address, function))
        return NULL;
    if (names->image_functions) {
        TRY(function_table_find(names->image_functions, address, function));
        if (function->name)
            return NULL;
    }
    bool is_found = find_listed(names, address, function);
    if (names->is_own_list && (!is_found || function->module)) {
        bool is_stale = !names->are_modules_checked && own_kallsyms_is_stale(&names->own);
        names->are_modules_checked = true;
        if (is_stale) {
            TRY(read_own_list(names));
            is_found = find_listed(names, address, function);
        }
    }
    if (!is_found && names->is_own_list && !is_other_boot(names)) {
        TRY(own_kallsyms_read_generated(&names->own, names->stop));
        is_found = kallsyms_find(&names->own.generated, address, function);
    }
    if (!is_found)
        function->size = 0;
    return NULL;
}

struct usp_error *kernel_names_find(struct kernel_names *names, uint64_t address,
                                    struct function_symbol *function)
{
    function->module = NULL;
    TRY(find(names, address, function));
    function->is_idle = function->size && is_idle_loop(function->name);
    return buffer_check(&names->scratch);
}

const char *kernel_names_provenance(struct kernel_names *names)
{
    return buffer_text(&names->provenance);
}

const struct code_files *kernel_names_image(const struct kernel_names *names)
{
    return names->image.debug ? &names->image : NULL;
}
