#include "capture/target.h"

#include <sys/stat.h>

DEFINE_AUTO(target, target_free)

struct usp_error *target_new(struct target_name name, uint32_t id, struct target **result)
{
    AUTO(target) *target = malloc(sizeof(*target));
    TRY_ALLOC(target);
    *target = (struct target){id, {name.kind, name.id}, .cgroup_fd = -1, .is_wanted = true};
    if (name.kind == TARGET_CGROUP) {
        TRY_ALLOC(target->name.path = strdup(name.path));
        TRY(open_cgroup(name.path, &target->cgroup_fd));
    } else if (name.kind != TARGET_ALL) {
        TRY(process_of_thread(name.id, &target->pid));
        if (!target->pid)
            return error_new(USP_ERROR_NOT_FOUND, "there is no %s %d; ps -eL lists those that run",
                             name.kind == TARGET_TID ? "thread" : "process", name.id);
        if (name.kind != TARGET_TID && target->pid != name.id)
            return error_new(USP_ERROR_USAGE, "%d is a thread of process %d; use -t %d or -p %d",
                             name.id, target->pid, name.id, target->pid);
    }
    *result = TAKE(target);
    return NULL;
}

void target_free(struct target *target)
{
    auto_close(&target->cgroup_fd);
    free((char *)target->name.path);
    free(target);
}

static bool is_same_cgroup(const struct target *target, const char *path)
{
    AUTO_CLOSE int fd = -1;
    struct stat ours, theirs;
    return !strcmp(target->name.path, path) ||
           (!error_discard(open_cgroup(path, &fd)) && !fstat(fd, &theirs) &&
            !fstat(target->cgroup_fd, &ours) && ours.st_dev == theirs.st_dev &&
            ours.st_ino == theirs.st_ino);
}

bool target_is_named(const struct target *target, struct target_name name)
{
    enum target_kind kind = target->name.kind == TARGET_COMMAND ? TARGET_PID : target->name.kind;
    if (kind != name.kind)
        return false;
    return kind == TARGET_CGROUP ? is_same_cgroup(target, name.path) : target->name.id == name.id;
}

struct usp_error *target_list_processes(const struct target *target, id_list *pids)
{
    return target->name.kind == TARGET_CGROUP ? list_cgroup_processes(target->cgroup_fd, pids)
                                              : list_processes(pids);
}
