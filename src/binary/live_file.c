#include "binary/live_file.h"

#include <dirent.h>
#include <inttypes.h>

#include "binary/safe_open.h"

#define MAX_THREADS_TRIED 8
#define MAX_LINKS_TRIED 65536

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static DIR *open_proc_folder(int32_t task, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", task, name);
    return opendir(path);
}

static int open_task_root(int32_t candidate, int32_t *task)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/root", candidate);
    *task = candidate;
    return open_root(path);
}

int open_process_root(int32_t pid, int32_t tid, int32_t *task)
{
    int root = open_task_root(pid, task);
    if (root < 0 && tid > 0 && tid != pid)
        root = open_task_root(tid, task);
    if (root >= 0)
        return root;
    CLEANUP(close_folder) DIR *threads = open_proc_folder(pid, "task");
    const struct dirent *entry;
    for (int tries = 0; threads && root < 0 && tries < MAX_THREADS_TRIED; tries++)
        if ((entry = readdir(threads)) && entry->d_name[0] != '.')
            root = open_task_root((int32_t)strtol(entry->d_name, NULL, 10), task);
    return root;
}

/* Tries the links in /proc/TASK/FOLDER that lead to something called `path`. */
static void try_links(struct file_search *search, int32_t task, const char *folder_name,
                      const char *path)
{
    if (file_search_is_over(search))
        return;
    CLEANUP(close_folder) DIR *folder = open_proc_folder(task, folder_name);
    size_t length = strlen(path);
    const struct dirent *entry;
    for (int tries = 0; folder && tries < MAX_LINKS_TRIED && (entry = readdir(folder)); tries++) {
        char target[PATH_MAX];
        ssize_t size = readlinkat(dirfd(folder), entry->d_name, target, sizeof(target));
        if (size > 0 && memmem(target, size, path, length) &&
            file_search_try(search, own_search_root, "/proc/%d/%s/%s", task, folder_name,
                            entry->d_name))
            return;
    }
}

static void try_process(struct file_search *search, int32_t task, int root,
                        const struct mapped_file *mapped, const char *path)
{
    search->is_through_process = true;
    file_search_try(search, own_search_root, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, task,
                    mapped->start, mapped->end);
    file_search_try(search, (struct search_root){root, ""}, "%s", path);
    /* It has no name any more, and either map_files needs a privilege or the range has changed. */
    file_search_try(search, own_search_root, "/proc/%d/exe", task);
    try_links(search, task, "map_files", path);
    try_links(search, task, "fd", path);
    search->is_through_process = false;
}

uint64_t search_for_live_file(struct file_search *search, struct roots *roots,
                              const struct mapped_file *mapped, const char *path)
{
    int32_t task;
    AUTO_CLOSE int root = open_process_root(mapped->pid, mapped->tid, &task);
    uint64_t key = root < 0 ? OWN_ROOT_KEY : roots_remember(roots, root);
    if (root >= 0)
        try_process(search, task, root, mapped, path);
    if (file_search_is_over(search))
        return key;
    if (file_search_try(search, own_search_root, "%s", path))
        return OWN_ROOT_KEY;

    /* A short process may have shared its root with one that was seen alive. */
    uint64_t keys[MAX_ROOTS];
    for (unsigned i = root < 0 ? roots_list(roots, keys) : 0; i--;) {
        AUTO_CLOSE int other = roots_open(roots, keys[i]);
        if (other >= 0 && file_search_try(search, (struct search_root){other, ""}, "%s", path))
            return keys[i];
    }
    return key;
}
