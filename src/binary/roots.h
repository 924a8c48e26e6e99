/*
 * The roots of the containers and chroots that were seen last, kept open so that their files can
 * be found after their processes have gone. Any thread may call these functions.
 */
#pragma once

#include <pthread.h>

#include "base/macros.h"

#define MAX_ROOTS 32
/* The key of this process's own root. */
#define OWN_ROOT_KEY 0

struct roots {
    pthread_mutex_t lock;
    unsigned count, next;
    struct {
        uint64_t key;
        int fd;
    } slots[MAX_ROOTS];
};

void roots_init(struct roots *roots);
void roots_free(struct roots *roots);
/* The key of a root that open_root gave; keeps a copy of the descriptor unless it is our own. */
uint64_t roots_remember(struct roots *roots, int root);
/* A descriptor that the caller closes, or -1 if the root has been forgotten. */
int roots_open(struct roots *roots, uint64_t key);
/* Gives how many keys it wrote. */
unsigned roots_list(struct roots *roots, uint64_t keys[MAX_ROOTS]);
