#include "events/folder.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>

#include "base/io.h"

struct usp_error *name_list_add(name_list *names, const char *name, size_t length)
{
    AUTO_FREE char *copy = strndup(name, length);
    TRY_ALLOC(copy && vector_push(names, TAKE(copy)));
    return NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void name_list_sort(name_list *names)
{
    vector_sort(names, compare_names);
    size_t kept = 0;
    vector_each(name, names) {
        if (kept && !strcmp(*name, names->items[kept - 1]))
            free(*name);
        else
            names->items[kept++] = *name;
    }
    names->count = kept;
}

void name_list_free(name_list *names)
{
    vector_each(name, names)
        free(*name);
    vector_free(names);
}

static bool means_absent(int number)
{
    return number == ENOENT || number == ENOTDIR || number == EISDIR || number == ENAMETOOLONG;
}

struct usp_error *folder_list(const char *folder, const char *subfolder, name_list *names)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, subfolder);
    DIR *stream = opendir(path);
    if (!stream)
        return means_absent(errno) ? NULL : error_system(errno, "cannot list %s", path);
    struct usp_error *error = NULL;
    for (const struct dirent *entry; !error && (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            error = name_list_add(names, entry->d_name, NAME_MAX);
    closedir(stream);
    name_list_sort(names);
    return error;
}

struct usp_error *folder_read_line(const char *folder, const char *subfolder, const char *name,
                                   char **line)
{
    *line = NULL;
    if (strchr(name, '/') || strlen(name) > NAME_MAX)
        return NULL;
    CLEANUP(buffer_free) struct buffer contents = {0};
    AUTO(usp_error) *error = read_file(&contents, "%s/%s/%s", folder, subfolder, name);
    if (error)
        return means_absent(error_number(error)) ? NULL : TAKE(error);
    const char *text = buffer_text(&contents);
    TRY(buffer_check(&contents));
    TRY_ALLOC(*line = strndup(text, strcspn(text, "\n")));
    return NULL;
}
