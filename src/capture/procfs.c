#include "capture/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/io.h"

static void auto_closedir(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* A task may go at any moment, but a shortage on our side is no sign that it has. */
static struct usp_error *keep_only_shortage(struct usp_error *error)
{
    if (error && (usp_error_code(error) == USP_ERROR_MEMORY || error_number(error) == EMFILE ||
                  error_number(error) == ENFILE))
        return error;
    usp_error_free(error);
    return NULL;
}

static struct usp_error *list_numbered(const char *path, id_list *ids)
{
    CLEANUP(auto_closedir) DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || errno == ESRCH ? NULL
                                                 : error_system(errno, "cannot list %s", path);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            TRY_ALLOC(vector_push(ids, strtol(entry->d_name, NULL, 10)));
    return NULL;
}

struct usp_error *list_processes(id_list *pids)
{
    return list_numbered("/proc", pids);
}

struct usp_error *list_threads(int32_t pid, id_list *tids)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return list_numbered(path, tids);
}

struct usp_error *list_cgroup_processes(int cgroup_fd, id_list *pids)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    /* A group may be removed at any moment, and a threaded one lists no processes. */
    TRY(keep_only_shortage(read_file(&list, "/proc/self/fd/%d/cgroup.procs", cgroup_fd)));
    const char *text = buffer_text(&list);
    for (char *end; *text; text = end + (*end != '\0')) {
        long pid = strtol(text, &end, 10);
        if (pid > 0)
            TRY_ALLOC(vector_push(pids, pid));
    }
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", cgroup_fd);
    CLEANUP(auto_closedir) DIR *folder = opendir(path);
    if (!folder)
        TRY(keep_only_shortage(error_system(errno, "cannot list a cgroup")));
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        AUTO_CLOSE int below = openat(cgroup_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        TRY(below >= 0 ? list_cgroup_processes(below, pids)
                       : keep_only_shortage(error_system(errno, "cannot open a cgroup")));
    }
    return buffer_check(&list);
}

struct usp_error *open_cgroup(const char *path, int *result)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        char whole[PATH_MAX];
        struct statfs system;
        snprintf(whole, sizeof(whole), "%s%s", roots[i], path);
        AUTO_CLOSE int fd = open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && !fstatfs(fd, &system) && system.f_type == CGROUP2_SUPER_MAGIC) {
            *result = take_fd(&fd);
            return NULL;
        }
    }
    return error_new(USP_ERROR_NOT_FOUND,
                     "there is no cgroup %s; name a folder of the version 2 hierarchy, such as "
                     "/sys/fs/cgroup/system.slice",
                     path);
}

struct usp_error *process_of_thread(int32_t tid, int32_t *pid)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    TRY(keep_only_shortage(read_file(&status, "/proc/%d/status", tid)));
    const char *line = strstr(buffer_text(&status), "\nTgid:");
    *pid = line ? strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
    return buffer_check(&status);
}

bool read_thread_name(int32_t pid, int32_t tid, char name[TASK_NAME_SIZE])
{
    CLEANUP(buffer_free) struct buffer line = {0};
    if (error_discard(read_file(&line, "/proc/%d/task/%d/comm", pid, tid)) || !line.size)
        return false;
    snprintf(name, TASK_NAME_SIZE, "%.*s", (int)line.size - 1, (const char *)line.data);
    return true;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH"; false unless it is executable. */
static bool parse_mapping(char *line, struct mapped_file *mapped)
{
    mapped->start = strtoull(line, &line, 16);
    if (*line != '-')
        return false;
    mapped->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 6) < 6 || line[3] != 'x')
        return false;
    mapped->file_offset = strtoull(line + 5, &line, 16);
    unsigned major = strtoul(line, &line, 16), minor = strtoul(line + (*line == ':'), &line, 16);
    mapped->device = makedev(major, minor);
    mapped->inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    mapped->path = *line ? line : "//anon";
    return true;
}

/* Once the main thread has exited, only the other threads show the address space. */
static struct usp_error *read_maps(int32_t pid, struct buffer *maps, int32_t *tid)
{
    CLEANUP(vector_free) id_list tids = {0};
    *tid = pid;
    TRY(read_file(maps, "/proc/%d/maps", pid));
    if (!maps->size)
        TRY(list_threads(pid, &tids));
    for (size_t i = 0; i < tids.count && !maps->size; i++)
        TRY(keep_only_shortage(
            read_file(maps, "/proc/%d/task/%d/maps", pid, *tid = tids.items[i])));
    return maps->size ? NULL : error_new(USP_ERROR_NOT_FOUND, "process %d has no mappings", pid);
}

struct usp_error *visit_code_mappings(int32_t pid,
                                      struct usp_error *(*visit)(void *context,
                                                                 struct mapped_file *mapped),
                                      void *context)
{
    CLEANUP(buffer_free) struct buffer maps = {0};
    int32_t tid;
    TRY(read_maps(pid, &maps, &tid));
    buffer_put_u8(&maps, '\0');
    TRY(buffer_check(&maps));
    char *rest = (char *)maps.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapped_file mapped = {pid, tid};
        if (parse_mapping(line, &mapped))
            TRY(visit(context, &mapped));
    }
    return NULL;
}

/* The letter that ps shows; X if the thread is gone, and ? if there is no telling. */
static char thread_state(int32_t pid, int32_t tid)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    if (error_discard(keep_only_shortage(read_file(&line, "/proc/%d/task/%d/stat", pid, tid))))
        return '?';
    const char *name_end = line.size ? strrchr(buffer_text(&line), ')') : NULL;
    return (char)(name_end && name_end[1] ? name_end[2] : 'X');
}

bool is_thread_alive(int32_t pid, int32_t tid)
{
    return !strchr("ZX", thread_state(pid, tid));
}

bool is_thread_asleep(int32_t pid, int32_t tid)
{
    return thread_state(pid, tid) == 'S';
}
