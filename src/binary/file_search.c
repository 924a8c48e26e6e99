#include "binary/file_search.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <zlib.h>

#include "base/io.h"
#include "binary/build_id.h"
#include "binary/forgive.h"
#include "binary/safe_open.h"
#include "binary/section_stream.h"

const struct search_root own_search_root = {OWN_ROOT, ""};

/*
 * On overlayfs and btrfs, stat and the memory map give one file different numbers. So map the
 * file, without touching it, and see what the kernel calls it then.
 */
static bool maps_as(int fd, const struct mapped_file *mapped)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    CLEANUP(buffer_free) struct buffer maps = {0};
    buffer_put_u8(&maps, '\n');
    bool failed = error_discard(read_file(&maps, "/proc/thread-self/maps"));
    munmap(page, 1);
    char start[32], numbers[64];
    snprintf(start, sizeof(start), "\n%08" PRIxPTR "-", (uintptr_t)page);
    int length = snprintf(numbers, sizeof(numbers), " 00000000 %02x:%02x %" PRIu64 " ",
                          major(mapped->device), minor(mapped->device), mapped->inode);
    const char *line = failed ? NULL : strstr(buffer_text(&maps), start);
    const char *after_permissions = line ? strstr(line, " 00000000 ") : NULL;
    return after_permissions && !strncmp(after_permissions, numbers, length);
}

static bool was_written_after(const struct stat *status, uint64_t time)
{
    /* Either alone misleads: mtime can be set to anything, and a rename or link moves ctime. */
    uint64_t written = MIN(nanoseconds_of(status->st_mtim), nanoseconds_of(status->st_ctim));
    return time && written > time;
}

static bool is_mapped_file(const struct file_search *search, int fd, const struct stat *status)
{
    const struct mapped_file *mapped = search->proof.mapped;
    long generation = 0;
    if (!mapped->inode || was_written_after(status, search->proof.written_by))
        return false;
    if (mapped->inode_generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
        (uint32_t)generation != (uint32_t)mapped->inode_generation)
        return false;
    if (status->st_ino == mapped->inode &&
        (status->st_dev == mapped->device || search->is_through_process))
        return true;
    return maps_as(fd, mapped);
}

static bool has_checksum(int fd, uint64_t size, uint32_t expected)
{
    uint8_t block[32 << 10];
    uLong sum = 0;
    if (size > MAX_SECTION_SIZE)
        return false;
    for (uint64_t done = 0, step; (step = MIN(sizeof(block), size - done)); done += step) {
        if (!read_at(fd, block, step, done))
            return false;
        sum = crc32(sum, block, step);
    }
    return sum == expected;
}

static bool passes_without_build_id(const struct file_search *search, int fd,
                                    const struct stat *status)
{
    if (search->proof.version)
        return file_version_matches(search->proof.version, status);
    if (search->proof.mapped)
        return is_mapped_file(search, fd, status);
    return !search->proof.checksum || has_checksum(fd, status->st_size, *search->proof.checksum);
}

static bool has_debug_sections(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".symtab") ||
           elf_file_section(file, ".debug_frame");
}

static void consider(struct file_search *search, int root, const char *path, const char *place)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(root, path, &status);
    if (fd < 0)
        return;
    const struct build_id *id = search->proof.build_id;
    bool by_id = id && id->size;
    AUTO(elf_file) *file = NULL;
    if (by_id || passes_without_build_id(search, fd, &status)) {
        struct usp_error *error = elf_file_from_fd(take_fd(&fd), search->name ?: place, &file);
        search->failure = by_id ? forgive(error) : error;
    }
    if (file && (!by_id || build_id_matches(id, elf_file_build_id(file)))) {
        if (!search->needs_debug_sections || has_debug_sections(file))
            search->file = TAKE(file);
    } else if (!search->refused[0]) {
        snprintf(search->refused, sizeof(search->refused), "%s", place);
    }
}

bool file_search_try(struct file_search *search, struct search_root root, const char *path_format,
                     ...)
{
    if (file_search_is_over(search))
        return true;
    CLEANUP(buffer_free) struct buffer place = {0};
    buffer_put_text(&place, root.name);
    va_list arguments;
    va_start(arguments, path_format);
    buffer_vprintf(&place, path_format, arguments);
    va_end(arguments);
    const char *text = buffer_text(&place);
    if (!(search->failure = buffer_check(&place)))
        consider(search, root.fd, text + strlen(root.name), text);
    return file_search_is_over(search);
}

bool file_search_try_id(struct file_search *search, struct search_root root, const char *folder,
                        const char *suffix)
{
    const struct build_id *id = search->proof.build_id;
    if (!id || !id->size)
        return file_search_is_over(search);
    struct build_id_text hex = build_id_format(id);
    return file_search_try(search, root, "%s/.build-id/%.2s/%s%s", folder, hex.text, hex.text + 2,
                           suffix);
}

bool perf_cache_folder(char folder[PATH_MAX])
{
    const char *chosen = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
    if (chosen || home)
        snprintf(folder, PATH_MAX, "%s%s", chosen ?: home, chosen ? "" : "/.debug");
    return chosen || home;
}

bool file_search_try_perf_cache(struct file_search *search, const char *leaf)
{
    char folder[PATH_MAX];
    if (!perf_cache_folder(folder))
        return file_search_is_over(search);
    return file_search_try_id(search, own_search_root, folder, leaf);
}

struct usp_error *file_search_take(struct file_search *search, struct elf_file **file)
{
    *file = TAKE(search->file);
    return TAKE(search->failure);
}

void file_search_free(struct file_search *search)
{
    elf_file_release(TAKE(search->file));
    usp_error_free(TAKE(search->failure));
}
