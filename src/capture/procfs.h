/* What /proc and the cgroup file system say about tasks that are running already. */
#pragma once

#include "base/vector.h"
#include "binary/binary_set.h"

#define TASK_NAME_SIZE 16

typedef VECTOR(int32_t) id_list;

/* These three append. A process that has gone has no threads. */
MUST_USE struct usp_error *list_processes(id_list *pids);
MUST_USE struct usp_error *list_threads(int32_t pid, id_list *tids);
/* Includes the groups below it. */
MUST_USE struct usp_error *list_cgroup_processes(int cgroup_fd, id_list *pids);

/* `path` is absolute, or counts from the root of the cgroup hierarchy. */
MUST_USE struct usp_error *open_cgroup(const char *path, int *fd);
/* `*pid` is 0 if there is no such thread. */
MUST_USE struct usp_error *process_of_thread(int32_t tid, int32_t *pid);
/* False also for a main thread that has ended before the others. */
bool is_thread_alive(int32_t pid, int32_t tid);
/* Interruptibly, which a thread inside fork never is. */
bool is_thread_asleep(int32_t pid, int32_t tid);
/* False if there is no such thread, or if memory or descriptors are short. */
bool read_thread_name(int32_t pid, int32_t tid, char name[TASK_NAME_SIZE]);

/* Visits executable mappings by address. USP_ERROR_NOT_FOUND if the process shows no mappings. */
MUST_USE struct usp_error *
visit_code_mappings(int32_t pid,
                    struct usp_error *(*visit)(void *context, struct mapped_file *mapped),
                    void *context);
