#include "symbols/policy.h"

#include <fnmatch.h>

#include "base/text.h"

const char *const symbol_policy_names[] = {"all", "kernel", "none", NULL};

static bool is_kernel(const struct binary_info *binary)
{
    /* A profile in text has only the path to tell by. */
    const char *path = binary->path;
    return binary->kind == BINARY_KERNEL ||
           (binary->kind == BINARY_NAMED &&
            (starts_with(path, "[kernel") || ends_with(path, "/vmlinux") ||
             ends_with(path, ".ko")));
}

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
    return policy == SYMBOLS_KERNEL && is_kernel(binary) ? DISCLOSE_FUNCTIONS : DISCLOSE_NOTHING;
}

const char *withheld_provenance(enum symbol_policy policy)
{
    return policy == SYMBOLS_KERNEL ? NO_NAMES "left out by --symbols kernel"
                                    : NO_NAMES "left out by --symbols none";
}
