/* The inside of a binary_set, shared by its two halves: numbering binaries, and their files. */
#pragma once

#include "base/intern.h"
#include "binary/debug_search.h"
#include "binary/debuginfod.h"
#include "binary/roots.h"

struct binary {
    const struct binary_info *info; /* replaced, never changed, when more becomes known */
    struct elf_file *file;          /* NULL if it is missing, or closed to save descriptors */
    struct file_version version;
    uint64_t root; /* a key in `roots` */
    uint64_t last_use;
    bool was_found;
    bool is_malformed;
    bool is_irreplaceable; /* no path leads to it, so closing it loses it */
    const char *refused;   /* a place that held another file, or NULL */
};

struct binary_set {
    struct binary_set_options options;
    struct search_root symfs; /* fd is -1 if there is none */
    struct debuginfod *debuginfod;
    struct roots roots;
    bool is_from_here;

    pthread_mutex_t lock; /* guards the rest; never held while searching */
    struct arena storage;
    struct intern_table texts;
    VECTOR(struct binary *) binaries; /* by id - 1 */
    struct map by_key;                /* a hash of path and build ID, or of path and inode */
    struct map jit_by_pid;
    VECTOR(struct binary *) open_binaries;
    size_t open_limit;
    uint64_t uses;
};

/* With the lock held. Takes the search's file, and may close another's to make room. */
MUST_USE struct usp_error *binary_keep_file(struct binary_set *set, struct binary *binary,
                                            struct file_search *search);

/* Without the lock. Looks for a binary that no process leads to, with the proof in `search`. */
void search_for_recorded_binary(struct binary_set *set, struct file_search *search,
                                const struct binary_info *info, uint64_t root);
