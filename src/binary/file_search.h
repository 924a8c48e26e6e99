/* Tries one place after another for an ELF file, and takes the first that is the right one. */
#pragma once

#include <limits.h>

#include "binary/binary_set.h"

/* What tells the right file: the first of the four that is given. With none, any file will do. */
struct file_proof {
    const struct build_id *build_id; /* counts only if it has a size */
    const struct file_version *version;
    const struct mapped_file *mapped; /* its device and inode */
    const uint32_t *checksum;         /* as in .gnu_debuglink */
    uint64_t written_by;              /* goes with `mapped`: ns since 1970, or 0 */
};

struct file_search {
    struct file_proof proof;
    bool needs_debug_sections;
    /* The places being tried are the process's own, so an inode suffices without its device. */
    bool is_through_process;
    const char *name; /* what to call the file; NULL for the path where it is found */

    struct elf_file *file;
    struct usp_error *failure;   /* ends the search: no memory, or the right file is malformed */
    char refused[PATH_MAX + 64]; /* the first place that held another file, or "" */
};

void file_search_free(struct file_search *search);

static inline bool file_search_is_over(const struct file_search *search)
{
    return search->file || search->failure;
}

/* A folder that stands for "/": see open_regular. */
struct search_root {
    int fd;
    const char *name; /* goes before a path in messages */
};

extern const struct search_root own_search_root;

/* These do nothing once the search is over, and say whether it is. */
bool file_search_try(struct file_search *search, struct search_root root, const char *path_format,
                     ...) PRINTF_LIKE(3, 4);
/* Tries FOLDER/.build-id/xx/yyyy followed by `suffix`. */
bool file_search_try_id(struct file_search *search, struct search_root root, const char *folder,
                        const char *suffix);
/* Tries the file called `leaf` in the binary's entry in perf's build-ID cache. */
bool file_search_try_perf_cache(struct file_search *search, const char *leaf);

/* The file, which may be NULL, or the failure. */
MUST_USE struct usp_error *file_search_take(struct file_search *search, struct elf_file **file);

/* Where perf keeps its build-ID cache; false if there is no telling. */
bool perf_cache_folder(char folder[PATH_MAX]);
