/* The shortened forms in which people type the names of C++, Rust and Go functions. */
#pragma once

#include "base/macros.h"

/* One character, an operator's name, or a bracketed part with all that it holds. */
size_t name_token_length(const char *text);

/*
 * Whether `typed` is the demangled `name`, give or take spaces, with any of these left out: the
 * return type, template arguments, ABI tags, anonymous namespaces, parameters and qualifiers.
 */
bool name_matches(const char *typed, const char *name);
/* The name from its first scope to its parameters. */
const char *name_core(const char *name, size_t *length);
