#include "export/perf_bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "base/io.h"
#include "base/text.h"
#include "export/symbol_file.h"

#define KALLSYMS_PATH "/kallsyms"
/* Given --symfs alone, perf reads no kallsyms, but it looks for this. */
#define VMLINUX_PATH "/vmlinux"
#define SPARE_FOLDER "/.unspool"
#define MARK_REACH 32

struct bundle {
    struct perf_survey *survey;
    const char *folder;
    int fd;
    struct intern_table paths; /* that have been written */
    struct buffer contents;
    symbol_list symbols;
};

static void bundle_free(struct bundle *bundle)
{
    auto_close(&bundle->fd);
    intern_free(&bundle->paths);
    buffer_free(&bundle->contents);
    vector_free(&bundle->symbols);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct file_symbol *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: strcmp(a->name, b->name);
}

/*
 * A symbol starts at the first frame in its function and takes in those that follow. Unlike the
 * functions' own ranges, these never overlap, which perf could not search.
 */
static struct usp_error *list_symbols(struct bundle *bundle, const struct surveyed_binary *binary)
{
    symbol_list *symbols = &bundle->symbols;
    symbols->count = 0;
    vector_each(each, &binary->locations) {
        const struct location *location = *each;
        uint64_t offset = bundle->survey->places.items[location->index].offset;
        struct file_symbol symbol = {offset, 1, location->positions[0].function->name};
        symbol.earliest = binary->is_by_function ? offset - 1 : MIN(location->symbol_start, offset);
        TRY_ALLOC(vector_push(symbols, symbol));
    }
    vector_sort(symbols, compare_symbols);
    size_t count = 0;
    vector_each(symbol, symbols) {
        struct file_symbol *last = count ? &symbols->items[count - 1] : NULL, next = *symbol;
        if (last && (last->name == next.name && last->earliest == next.earliest))
            last->size = next.start - last->start + 1;
        if (last && next.start - last->start < last->size)
            continue;
        next.start = last ? MAX(next.earliest, last->start + last->size) : next.earliest;
        next.size = symbol->start - next.start + 1;
        symbols->items[count++] = next;
    }
    symbols->count = count;
    return NULL;
}

/* Makes the folders on the way. Follows no link, since the path comes from a recording. */
static int open_inside(const struct bundle *bundle, const char *path)
{
    AUTO_CLOSE int folder = -1;
    for (const char *part = path + 1;; part++) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(part, "/");
        int parent = folder < 0 ? bundle->fd : folder;
        snprintf(name, sizeof(name), "%.*s", (int)length, part);
        if (length > NAME_MAX || !length || !strcmp(name, ".") || !strcmp(name, "..")) {
            errno = EINVAL;
            return -1;
        }
        if (!*(part += length))
            return openat(parent, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                          0600);
        if (mkdirat(parent, name, 0755) && errno != EEXIST)
            return -1;
        int next = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return -1;
        auto_close(&folder);
        folder = next;
    }
}

static bool may_replace(int fd)
{
    char start[MARK_REACH];
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return false;
    return !status.st_size || (read_at(fd, start, sizeof(start), 0) &&
                               memmem(start, sizeof(start), BUNDLE_MARK, strlen(BUNDLE_MARK)));
}

static struct usp_error *put_file(struct bundle *bundle, const char *path)
{
    TRY(buffer_check(&bundle->contents));
    AUTO_CLOSE int fd = open_inside(bundle, path);
    if (fd >= 0 && !may_replace(fd))
        return error_new(USP_ERROR_USAGE,
                         "%s%s is not part of an earlier bundle; give --bundle a new folder",
                         bundle->folder, path);
    if (fd < 0 || ftruncate(fd, 0))
        return error_system(errno, "cannot write %s%s", bundle->folder, path);
    TRY_ALLOC(intern_string(&bundle->paths, path) != INTERN_NONE);
    return write_all(fd, bundle->contents.data, bundle->contents.size, bundle->folder);
}

/* perf takes some paths for memory without a file. */
static bool may_keep_path(const struct bundle *bundle, const struct surveyed_binary *binary)
{
    static const char *const reserved[] = {
        KALLSYMS_PATH, VMLINUX_PATH, SPARE_FOLDER, "/tmp/perf-", "/dev/zero", "/anon_", "/SYSV",
    };
    const char *path = binary->path;
    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        if (starts_with(path, reserved[i]))
            return false;
    return *path == '/' && strlen(path) < PATH_MAX / 2 &&
           intern_find(&bundle->paths, path, strlen(path)) == INTERN_NONE;
}

static struct usp_error *put_binary(struct bundle *bundle, struct surveyed_binary *binary,
                                    size_t number)
{
    if (may_keep_path(bundle, binary)) {
        AUTO(usp_error) *error = put_file(bundle, binary->path);
        int cause = error ? error_number(error) : 0;
        if (cause != EINVAL && cause != ENOTDIR && cause != EISDIR && cause != ELOOP)
            return TAKE(error);
    }
    const char *name = binary->recorded->name;
    bool is_usable = name[strspn(name, ".")] && !strchr(name, '/');
    char path[sizeof(SPARE_FOLDER) + 24 + NAME_MAX];
    snprintf(path, sizeof(path), SPARE_FOLDER "/%zu/%.*s", number, NAME_MAX,
             is_usable ? name : "unnamed");
    TRY_ALLOC(binary->path = arena_strdup(&bundle->survey->storage, path));
    return put_file(bundle, path);
}

static struct usp_error *put_kallsyms(struct bundle *bundle)
{
    struct buffer *out = &bundle->contents;
    out->size = 0;
    buffer_printf(out, "%016x a " BUNDLE_MARK "_bundle\n", 0);
    if (bundle->survey->kernel_text)
        buffer_printf(out, "%016" PRIx64 " T _text\n", bundle->survey->kernel_text);
    vector_each(symbol, &bundle->symbols) {
        buffer_printf(out, "%016" PRIx64 " T ", symbol->start);
        put_printable(out, symbol->name);
        buffer_put_u8(out, '\n');
    }
    /* A kallsyms has no sizes: each symbol reaches to the next. */
    if (bundle->symbols.count) {
        const struct file_symbol *last = vector_last(&bundle->symbols);
        buffer_printf(out, "%016" PRIx64 " t _etext\n", last->start + last->size);
    }
    return put_file(bundle, KALLSYMS_PATH);
}

struct usp_error *perf_bundle_write(struct perf_survey *survey, const char *folder)
{
    CLEANUP(bundle_free) struct bundle bundle = {survey, folder, -1};
    if ((mkdir(folder, 0700) && errno != EEXIST) ||
        (bundle.fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_system(errno, "cannot make the folder %s", folder);
    if (survey->kernel)
        TRY(list_symbols(&bundle, survey->kernel));
    TRY(put_kallsyms(&bundle));
    for (size_t i = 0; i < survey->binaries.count; i++) {
        struct surveyed_binary *binary = survey->binaries.items[i];
        TRY(list_symbols(&bundle, binary));
        bundle.contents.size = 0;
        symbol_file_put(&bundle.contents, &bundle.symbols, &binary->recorded->info.build_id,
                        binary->is_kernel);
        TRY(binary->is_kernel ? put_file(&bundle, VMLINUX_PATH) : put_binary(&bundle, binary, i));
    }
    return NULL;
}
