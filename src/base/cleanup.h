/* Release at the end of a scope, so that an early return leaks nothing. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For a struct held by value: `CLEANUP(buffer_free) struct buffer text = {0};` */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* For a handle: `DEFINE_AUTO(table, table_free)` allows `AUTO(table) *table = NULL;` */
#define DEFINE_AUTO(tag, release)                                                                  \
    __attribute__((unused)) static inline void auto_release_##tag(struct tag **handle)             \
    {                                                                                              \
        if (*handle)                                                                               \
            release(*handle);                                                                      \
    }
#define AUTO(tag) CLEANUP(auto_release_##tag) struct tag

#define AUTO_FREE CLEANUP(auto_free)
#define AUTO_CLOSE CLEANUP(auto_close)
#define AUTO_FCLOSE CLEANUP(auto_fclose)

/* Moves a pointer out of a variable that would release it. */
#define TAKE(variable)                                                                             \
    ({                                                                                             \
        __auto_type taken_ = (variable);                                                           \
        (variable) = NULL;                                                                         \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void auto_free(void *variable)
{
    free(*(void **)variable);
}

static inline void auto_close(int *fd)
{
    if (*fd >= 0)
        close(take_fd(fd));
}

static inline void auto_fclose(FILE **file)
{
    if (*file)
        fclose(*file);
}
