#include "events/probed_file.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "binary/forgive.h"
#include "events/folder.h"

#if defined(__aarch64__)
#define MULTIARCH "aarch64-linux-gnu"
#else
#define MULTIARCH "x86_64-linux-gnu"
#endif
#define LIBRARY_FOLDERS                                                                            \
    "/usr/local/lib:/usr/lib/" MULTIARCH ":/lib/" MULTIARCH ":/usr/lib64:/lib64:/usr/lib:/lib"

static bool is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static struct usp_error *open_path(struct probed_file *file, const char *path)
{
    AUTO_FREE char *absolute = realpath(path, NULL);
    if (!absolute)
        return error_system(errno, "cannot open %s", path);
    TRY(elf_file_open(absolute, &file->elf));
    file->path = TAKE(absolute);
    return NULL;
}

static struct usp_error *try_command(struct probed_file *file, const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return is_regular(path) ? open_path(file, path) : NULL;
}

/* "libc" and "libc.so" find libc.so.6, passing over the linker script of the second name. */
static struct usp_error *try_library(struct probed_file *file, const char *folder, const char *name)
{
    CLEANUP(name_list_free) name_list entries = {0};
    TRY(forgive(folder_list(folder, ".", &entries)));
    vector_each(entry, &entries) {
        if (file->elf || !starts_with(*entry, name))
            continue;
        const char *rest = *entry + strlen(name);
        if (strstr(name, ".so") ? !*rest || *rest == '.' : starts_with(rest, ".so"))
            TRY(forgive(try_command(file, folder, *entry)));
    }
    return NULL;
}

static struct usp_error *search(struct probed_file *file, const char *folders, const char *name,
                                typeof(try_command) *try_folder)
{
    AUTO_FREE char *copy = strdup(folders ? folders : "");
    TRY_ALLOC(copy);
    char *rest = copy;
    for (const char *folder; !file->elf && (folder = strsep(&rest, ":"));)
        if (*folder)
            TRY(try_folder(file, folder, name));
    return NULL;
}

struct usp_error *probed_file_open(struct probed_file *file, const char *text, const char **rest)
{
    AUTO_FREE char *path = strdup(text);
    TRY_ALLOC(path);
    /* A path may hold colons, so each is tried as its end. */
    size_t first_length = strcspn(text, ":");
    for (size_t length = first_length; length < PATH_MAX;
         length += 1 + strcspn(text + length + 1, ":")) {
        path[length] = '\0';
        *rest = text + length + (text[length] != '\0');
        if (is_regular(path))
            return open_path(file, path);
        if (!text[length])
            break;
        path[length] = ':';
    }
    path[first_length] = '\0';
    *rest = text + first_length + (text[first_length] != '\0');
    if (strchr(path, '/'))
        return open_path(file, path);
    TRY(search(file, getenv("PATH"), path, try_command));
    TRY(search(file, getenv("LD_LIBRARY_PATH"), path, try_library));
    TRY(search(file, LIBRARY_FOLDERS, path, try_library));
    if (!file->elf)
        return error_new(USP_ERROR_NOT_FOUND, "no file, command or library '%s'; give its path",
                         path);
    return NULL;
}

void probed_file_close(struct probed_file *file)
{
    free(file->path);
    if (file->elf)
        elf_file_release(file->elf);
    *file = (struct probed_file){0};
}
