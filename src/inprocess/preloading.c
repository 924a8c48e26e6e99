#include "inprocess/preloading.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/text.h"

#define LIBRARY_NAME "libunspool-preload.so"
#define MAX_INTERPRETERS 4

extern const unsigned char preload_library[];
extern const unsigned long preload_library_size;

/* As execvp searches. False if it would find nothing, which it then reports itself. */
static bool find_in_path(const char *command, char path[PATH_MAX])
{
    if (strchr(command, '/'))
        return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX;
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        struct stat status;
        snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", command);
        if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
            return true;
        if (!*(folder += length))
            return false;
    }
}

static const char *privilege_obstacle(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is set-uid";
    if (status.st_mode & S_ISGID && status.st_gid != getgid())
        return "is set-gid";
    return getuid() && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities"
                                                                          : NULL;
}

static const char *linking_obstacle(int fd, const Elf64_Ehdr *header, const char *path)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
        return "is not an x86-64 program";
    Elf64_Phdr segment;
    for (uint64_t i = 0; i < header->e_phnum; i++) {
        if (!read_at(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment)))
            return NULL;
        if (segment.p_type != PT_INTERP)
            continue;
        char linker[256] = "";
        bool is_read =
            read_at(fd, linker, MIN(segment.p_filesz, sizeof(linker) - 1), segment.p_offset);
        return is_read && strstr(linker, "ld-musl") ? "is linked with musl" : NULL;
    }
    return starts_with(basename(path), "ld-linux") ? NULL : "is linked statically";
}

struct usp_error *check_preloadable(const char *command)
{
    char path[PATH_MAX];
    if (!find_in_path(command, path))
        return NULL;
    for (unsigned level = 0; level <= MAX_INTERPRETERS; level++) {
        union {
            Elf64_Ehdr header;
            char text[256];
        } start = {0};
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        bool is_read = fd >= 0 && pread(fd, start.text, sizeof(start.text) - 1, 0) > 0;
        if (is_read && starts_with(start.text, "#!")) {
            const char *name = start.text + 2 + strspn(start.text + 2, " \t");
            snprintf(path, sizeof(path), "%.*s", (int)strcspn(name, " \t\n"), name);
            continue;
        }
        const char *obstacle = privilege_obstacle(path);
        if (!obstacle && is_read && starts_with(start.text, ELFMAG))
            obstacle = linking_obstacle(fd, &start.header, path);
        return obstacle ? error_new(USP_ERROR_UNSUPPORTED,
                                    "%s %s, so nothing can be preloaded into it", path, obstacle)
                        : NULL;
    }
    return NULL;
}

static bool is_our_library(const char *path)
{
    CLEANUP(buffer_free) struct buffer contents = {0};
    /* LD_PRELOAD has no way to quote these. */
    return !strpbrk(path, " :$") && !error_discard(read_file(&contents, "%s", path)) &&
           contents.size == preload_library_size &&
           !memcmp(contents.data, preload_library, contents.size);
}

/* From bin or lib, from a folder in lib, or from the build folder. */
static bool find_installed_library(struct buffer *found)
{
    static const char *const folders[] = {"../lib/unspool", "../unspool", "src/inprocess"};
    Dl_info info;
    struct link_map *object = NULL;
    bool is_in_library =
        dladdr1(preload_library, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    AUTO_FREE char *own = realpath(is_in_library ? object->l_name : "/proc/self/exe", NULL);
    for (size_t i = 0; own && i < ARRAY_SIZE(folders); i++) {
        found->size = 0;
        buffer_printf(found, "%.*s/%s/" LIBRARY_NAME, (int)(strrchr(own, '/') - own), own,
                      folders[i]);
        if (is_our_library(buffer_text(found)))
            return true;
    }
    return false;
}

/* The built-in copy lasts only as long as the recorder, so a file is better. */
static struct usp_error *find_library(struct preloading *preloading, struct buffer *path)
{
    if (find_installed_library(path))
        return NULL;
    preloading->library_fd = memfd_create(LIBRARY_NAME, MFD_CLOEXEC);
    if (preloading->library_fd < 0)
        return error_system(errno, "cannot find or make " LIBRARY_NAME);
    path->size = 0;
    buffer_printf(path, "/proc/%d/fd/%d", getpid(), preloading->library_fd);
    TRY(write_all(preloading->library_fd, preload_library, preload_library_size, LIBRARY_NAME));
    return buffer_check(path);
}

static bool sets(const char *setting, const char *name)
{
    return starts_with(setting, name) && setting[strlen(name)] == '=';
}

/* Sets a variable, or with `appends` adds to the list with colons that it holds. */
static struct usp_error *set_variable(struct preloading *preloading, const char *name,
                                      const char *value, bool appends)
{
    size_t index = 0;
    while (index < preloading->environment.count &&
           !sets(preloading->environment.items[index], name))
        index++;
    TRY_ALLOC(
        vector_resize(&preloading->environment, MAX(preloading->environment.count, index + 1)));
    char **setting = &preloading->environment.items[index];
    const char *former = appends && *setting ? *setting + strlen(name) + 1 : "";
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s=%s%s%s", name, former, *former ? ":" : "", value);
    TRY(buffer_check(&text));
    TRY_ALLOC(*setting = arena_strdup(&preloading->texts, buffer_text(&text)));
    return NULL;
}

struct usp_error *preloading_prepare(struct preloading *preloading,
                                     const struct invitation *invitation, char *const *given)
{
    CLEANUP(buffer_free) struct buffer library = {0}, digits = {0};
    TRY(find_library(preloading, &library));
    for (size_t i = 0; i < sizeof(*invitation); i++)
        buffer_printf(&digits, "%02x", ((const uint8_t *)invitation)[i]);
    TRY(buffer_check(&digits));
    for (; given && *given; given++)
        TRY_ALLOC(vector_push(&preloading->environment, *given));
    TRY(set_variable(preloading, INVITATION_VARIABLE, buffer_text(&digits), false));
    TRY(set_variable(preloading, "LD_PRELOAD", buffer_text(&library), true));
    /* Otherwise a program that was built with AddressSanitizer refuses to start. */
    TRY(set_variable(preloading, "ASAN_OPTIONS", "verify_asan_link_order=0", true));
    TRY_ALLOC(vector_push(&preloading->environment, NULL));
    return NULL;
}

void preloading_free(struct preloading *preloading)
{
    vector_free(&preloading->environment);
    arena_free(&preloading->texts);
    auto_close(&preloading->library_fd);
}
