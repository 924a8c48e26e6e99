/* The functions of a binary that can take a probe, by its own symbols and its debug file's. */
#pragma once

#include "events/folder.h"
#include "events/function_name.h"
#include "events/probed_file.h"

struct function_place {
    uint64_t offset; /* of its first instruction in the file */
    uint64_t size;
};

typedef VECTOR(struct function_place) function_list;

/*
 * All that a symbol's name, a demangled name or a pattern means, each once and in order. Finding
 * none is an error, which gives the nearest names.
 */
MUST_USE struct usp_error *functions_find(const struct probed_file *file, const char *typed,
                                          function_list *found);
/* Demangled and sorted. */
MUST_USE struct usp_error *functions_name_all(const struct probed_file *file, name_list *names);
