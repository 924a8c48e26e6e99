#include "symbols/policy.h"

#include <fnmatch.h>
#include <string.h>

const char *const symbol_policy_names[] = {"all", "kernel", "none", NULL};

enum disclosure disclosure_of(const struct binary_info *binary, enum symbol_policy policy,
                              const char *const *keep_patterns, size_t keep_pattern_count)
{
    if (policy == SYMBOLS_ALL)
        return DISCLOSE_SOURCES;
    const char *path = binary->path, *slash = strrchr(path, '/');
    for (size_t i = 0; i < keep_pattern_count; i++) {
        const char *pattern = keep_patterns[i];
        /* As a glob, "[vdso]" would mean one letter. */
        if (!strcmp(pattern, path) || !fnmatch(pattern, path, 0) ||
            (slash && !fnmatch(pattern, slash + 1, 0)))
            return DISCLOSE_SOURCES;
    }
    return policy == SYMBOLS_KERNEL && binary->kind == BINARY_KERNEL ? DISCLOSE_FUNCTIONS
                                                                     : DISCLOSE_NOTHING;
}

const char *withheld_provenance(enum symbol_policy policy)
{
    return policy == SYMBOLS_KERNEL ? "none: left out by --symbols kernel"
                                    : "none: left out by --symbols none";
}
