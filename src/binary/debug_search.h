/* The places where distributions, build systems and people put binaries and their debug files. */
#pragma once

#include "binary/file_search.h"

/* The file systems to look in for one binary. */
struct search_places {
    struct search_root roots[2]; /* where its paths have a meaning, the likeliest first */
    size_t root_count;
    const struct search_root *symfs; /* one of those, or NULL */
    bool use_perf_cache;
};

/* For a binary that no process leads to. */
void search_for_binary(struct file_search *search, const struct search_places *places,
                       const char *path);
/* `binary` is NULL if it is missing. */
void search_for_debug_file(struct file_search *search, const struct search_places *places,
                           const struct binary_info *info, const struct elf_file *binary);
/* A dwz, .dwo or .dwp file. */
void search_for_related_file(struct file_search *search, const struct search_places *places,
                             const char *path);
