/*
 * The binaries of one recording: gives each an id, and finds the file that was really mapped.
 * Any thread may call these functions.
 */
#pragma once

#include "base/observer.h"
#include "binary/elf_file.h"

/* The path of the BINARY_JIT that stands for the kernel's page of displaced instructions. */
#define UPROBES_PATH "[uprobes]"

struct binary_set;

struct binary_set_options {
    /* The processes run here and now, so /proc, the vDSO and the kernel are theirs. */
    bool is_live;
    /*
     * Not live, but recorded on this host and kernel: the vDSO and the kernel are ours, and a file
     * without a build ID is known by its inode if it is older than `recorded_at`.
     */
    bool is_this_machine;
    uint64_t recorded_at; /* ns since 1970; 0 for now */
    const char *symfs;    /* a folder that stands for the other machine's root, or NULL */
    bool use_debuginfod;
    const struct observer *observer;
};

/* An executable mapping as the kernel reports it. Unknown fields are zero. */
struct mapped_file {
    int32_t pid, tid;
    uint64_t start, end, file_offset;
    const char *path; /* also "[vdso]", "//anon", "/memfd:x (deleted)" and the like */
    struct build_id build_id;
    uint64_t device, inode; /* the device as makedev gives it */
    uint64_t inode_generation;
    uint64_t time; /* on clock_now's clock; in a live set, tells a file written since */
};

MUST_USE struct usp_error *binary_set_new(const struct binary_set_options *options,
                                          struct binary_set **set);
void binary_set_free(struct binary_set *set);
DEFINE_AUTO(binary_set, binary_set_free)

/* Live, or recorded on this machine. */
bool binary_set_is_from_here(const struct binary_set *set);
const struct binary_set_options *binary_set_options(const struct binary_set *set);

struct mapped_binary {
    const struct binary_info *info; /* lives as long as the set */
    uint64_t offset;                /* the frame offset of the mapping's start */
    /* The caller has yet to define it. True once more if a file that was missing has turned up. */
    bool is_new;
};

/*
 * Finds or adds the binary behind a mapping. A live set opens a new file at once, while the
 * process can still lead to it. A file that cannot be found is no error. Anonymous code, and a
 * memfd that is no ELF file, is the process's BINARY_JIT.
 */
MUST_USE struct usp_error *binary_set_map(struct binary_set *set, const struct mapped_file *mapped,
                                          struct mapped_binary *binary);
/* Adds the kernel, or a binary that a recording describes; the set chooses the id. */
MUST_USE struct usp_error *binary_set_add(struct binary_set *set, const struct binary_info *like,
                                          const struct binary_info **info);
/* The process has ended or called exec: its next anonymous code is another BINARY_JIT. */
void binary_set_end_process(struct binary_set *set, int32_t pid);
/* The id of the process's present BINARY_JIT, or 0. */
uint32_t binary_set_jit_of(struct binary_set *set, int32_t pid);

/* NULL for an id that the set did not give. */
const struct binary_info *binary_set_info(struct binary_set *set, uint32_t id);
/*
 * The file, which the caller releases. USP_ERROR_NOT_FOUND if it is missing or is not the one
 * that was mapped, USP_ERROR_FORMAT if it is malformed.
 */
MUST_USE struct usp_error *binary_set_open(struct binary_set *set, uint32_t id,
                                           struct elf_file **file);
/* Its separate debug file; `*file` is NULL if it has none. Never waits for the network. */
MUST_USE struct usp_error *binary_set_open_debug(struct binary_set *set, uint32_t id,
                                                 struct elf_file **file);
/*
 * A file that the binary's debug information refers to, from the binary's root or --symfs; `*file`
 * is NULL if there is none. Without a `build_id` the caller must check that it is the right one.
 */
MUST_USE struct usp_error *binary_set_open_related(struct binary_set *set, uint32_t id,
                                                   const char *path,
                                                   const struct build_id *build_id,
                                                   struct elf_file **file);
/* Asks debuginfod, if that is allowed, and waits; `*file` is NULL if it has nothing. */
MUST_USE struct usp_error *binary_set_fetch_debug(struct binary_set *set,
                                                  const struct build_id *build_id,
                                                  struct elf_file **file);
/* Ends downloads that are under way, and refuses new ones. */
void binary_set_stop_fetching(struct binary_set *set);
