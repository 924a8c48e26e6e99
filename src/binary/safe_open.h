/* Opens files whose paths someone else chose: never a FIFO or a device, never outside a root. */
#pragma once

#include <sys/stat.h>

/* For `root`: the path means what it means to this process. */
#define OWN_ROOT (-1)

/*
 * A descriptor for reading, or -1 with errno set; EINVAL means that it is no regular file. `root`
 * is a folder that stands for "/", which neither ".." nor a link can leave.
 */
int open_regular(int root, const char *path, struct stat *status);

/* A descriptor that can serve as `root`, or -1. */
int open_root(const char *path);
/* The same for a folder within `root`. */
int open_folder(int root, const char *path);
