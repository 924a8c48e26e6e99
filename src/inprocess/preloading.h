/* Gets the preloaded library into a command. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"
#include "inprocess/invitation.h"

struct preloading {
    VECTOR(char *) environment; /* NULL-terminated */
    struct arena texts;
    int library_fd; /* of the built-in copy, if that is used */
};

#define NO_PRELOADING ((struct preloading){.library_fd = -1})

/* USP_ERROR_UNSUPPORTED, with the reason, if the dynamic linker would not preload into it. */
MUST_USE struct usp_error *check_preloadable(const char *command);

/* Makes the command's environment from `given`. */
MUST_USE struct usp_error *preloading_prepare(struct preloading *preloading,
                                              const struct invitation *invitation,
                                              char *const *given);
void preloading_free(struct preloading *preloading);
