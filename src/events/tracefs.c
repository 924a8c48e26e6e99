#include "events/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"

#define MOUNT_POINT "/sys/kernel/tracing"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
/* From linux/mount.h, which clashes with sys/mount.h in some versions of glibc. */
#define MOUNT_API_CLOEXEC 1
#define MOUNT_API_CREATE 6

struct tracefs {
    int fd; /* of its root; a mount of our own ends when this is closed */
};

/* Like the two after it: a descriptor, or a negative errno value. */
static int open_mounted(const char *sysfs, const char *place)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", sysfs, place);
    AUTO_CLOSE int fd = open(path, FOLDER_FLAGS);
    if (fd < 0 || faccessat(fd, "events", X_OK, AT_EACCESS) != 0)
        return -errno;
    return take_fd(&fd);
}

static int mount_detached(void)
{
    AUTO_CLOSE int context = syscall(SYS_fsopen, "tracefs", MOUNT_API_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, MOUNT_API_CREATE, NULL, NULL, 0) != 0)
        return -errno;
    int fd = syscall(SYS_fsmount, context, MOUNT_API_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

/* Runs in a child that shares our descriptors, and makes `fd` the mount's root. */
static int mount_onto(int fd)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tracefs", MOUNT_POINT, "tracefs", 0, NULL) != 0)
        return errno;
    AUTO_CLOSE int root = open(MOUNT_POINT, FOLDER_FLAGS);
    return root < 0 || dup3(root, fd, O_CLOEXEC) < 0 ? errno : 0;
}

/* For kernels before 5.2, and seccomp filters that predate fsopen. */
static int mount_in_private_namespace(void)
{
    AUTO_CLOSE int fd = open("/", FOLDER_FLAGS);
    if (fd < 0)
        return -errno;
    /* The child runs none of the caller's handlers, and sends no SIGCHLD. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = syscall(SYS_clone, CLONE_FILES | CLONE_NEWNS, 0, 0, 0, 0);
    if (!child)
        syscall(SYS_exit, mount_onto(fd));
    int status = 0;
    int number = child < 0 || waitpid(child, &status, __WCLONE) < 0 ? errno : 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!number)
        number = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
    return number ? -number : take_fd(&fd);
}

static int find_or_mount(void)
{
    int fd = open_mounted("/sys", "kernel/tracing");
    if (fd < 0)
        fd = mount_detached();
    if (fd < 0 && fd != -ENODEV)
        fd = mount_in_private_namespace();
    /* Last, since merely looking there mounts it for everyone. */
    int in_debugfs = fd < 0 ? open_mounted("/sys", "kernel/debug/tracing") : -1;
    return in_debugfs >= 0 ? in_debugfs : fd;
}

struct usp_error *tracefs_open(const char *sysfs, struct tracefs **tracefs)
{
    AUTO_CLOSE int fd = sysfs ? open_mounted(sysfs, "kernel/tracing") : find_or_mount();
    if (fd == -EPERM || fd == -EACCES)
        return error_new(USP_ERROR_PERMISSION,
                         "no permission to read or mount tracefs; run as root, or have it mounted "
                         "readable at " MOUNT_POINT);
    if (fd == -ENODEV || fd == -ENOENT)
        return error_new(USP_ERROR_UNSUPPORTED,
                         "this kernel has no tracefs; tracepoints need CONFIG_EVENT_TRACING");
    if (fd < 0)
        return error_system(-fd, "cannot mount tracefs");
    TRY_ALLOC(*tracefs = malloc(sizeof(**tracefs)));
    (*tracefs)->fd = take_fd(&fd);
    return NULL;
}

void tracefs_close(struct tracefs *tracefs)
{
    close(tracefs->fd);
    free(tracefs);
}

/* `contents` ends with a NUL afterwards. */
static struct usp_error *read_text(const struct tracefs *tracefs, const char *path,
                                   struct buffer *contents)
{
    AUTO_CLOSE int fd = openat(tracefs->fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == EACCES || errno == EPERM))
        return error_new(USP_ERROR_PERMISSION, "no permission to read %s in tracefs; run as root",
                         path);
    if (fd < 0)
        return error_system(errno == ENOTDIR || errno == ENAMETOOLONG ? ENOENT : errno,
                            "cannot open %s in tracefs", path);
    const size_t step = 16384;
    for (size_t got = step; got == step; contents->size += got) {
        uint8_t *end = buffer_reserve(contents, step);
        TRY_ALLOC(end);
        TRY(read_full(fd, end, step, &got, path));
    }
    buffer_put_u8(contents, 0);
    return buffer_check(contents);
}

struct usp_error *tracefs_names(const struct tracefs *tracefs, name_list *names)
{
    CLEANUP(buffer_free) struct buffer contents = {0};
    TRY(read_text(tracefs, "available_events", &contents));
    char *rest = (char *)contents.data;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strchr(line, ':'))
            TRY(name_list_add(names, line, strlen(line)));
    name_list_sort(names);
    return NULL;
}

struct usp_error *tracefs_load(const struct tracefs *tracefs, const char *full_name,
                               struct tracepoint *tracepoint)
{
    const char *colon = strchr(full_name, ':');
    if (!colon || strchr(full_name, '/') || strlen(full_name) > 2 * NAME_MAX)
        return error_new(USP_ERROR_NOT_FOUND, "no such tracepoint");
    TRY_ALLOC(tracepoint->system = strndup(full_name, colon - full_name));
    TRY_ALLOC(tracepoint->name = strdup(colon + 1));
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "events/%s/%s/format", tracepoint->system, tracepoint->name);
    CLEANUP(buffer_free) struct buffer format = {0};
    TRY(read_text(tracefs, path, &format));
    return tracepoint_parse_format(tracepoint, (const char *)format.data);
}
