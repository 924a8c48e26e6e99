/* Whose names a recording may hold. */
#pragma once

#include "model/binary_info.h"

/* How a provenance starts when it says why there are no names. */
#define NO_NAMES "none: "

enum symbol_policy {
    SYMBOLS_ALL,
    SYMBOLS_KERNEL,
    SYMBOLS_NONE,
};

/* The words of --symbols and PROPERTY_SYMBOLS, by policy and NULL-terminated. */
extern const char *const symbol_policy_names[];

enum disclosure {
    DISCLOSE_NOTHING,
    DISCLOSE_FUNCTIONS,
    DISCLOSE_SOURCES, /* inlined functions, files and lines as well */
};

/* A pattern is a shell glob for the binary's whole path or for its last part. */
enum disclosure disclosure_of(const struct binary_info *binary, enum symbol_policy policy,
                              const char *const *keep_patterns, size_t keep_pattern_count);
/* The provenance of a binary whose names the policy keeps out. */
const char *withheld_provenance(enum symbol_policy policy);
