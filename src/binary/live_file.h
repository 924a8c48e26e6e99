/* The ways from a running process to a file that it has mapped. */
#pragma once

#include "binary/file_search.h"
#include "binary/roots.h"

/*
 * Opens the process's root, and says through which task: /proc/PID is of no use once the main
 * thread has exited. Gives -1 if the process is gone or closed to us. `tid` may be 0.
 */
int open_process_root(int32_t pid, int32_t tid, int32_t *task);

/* `path` is the mapping's, less " (deleted)". Gives the key of the root that holds the file. */
uint64_t search_for_live_file(struct file_search *search, struct roots *roots,
                              const struct mapped_file *mapped, const char *path);
