/* The kernel's list of its own symbols, from /proc/kallsyms or a copy. A zeroed list is empty. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/intern.h"
#include "model/symbol.h"

struct kallsyms {
    VECTOR(struct kernel_symbol) symbols;
    struct buffer names;
    struct intern_table modules;
    uint64_t text;             /* the address of _text, or 0 */
    bool is_hidden;            /* it lists symbols, but no addresses */
    bool takes_only_generated; /* set before reading: just what kallsyms_save leaves out */
};

/* Takes the whole lines at the start of `text`, and says how many bytes they were. */
MUST_USE struct usp_error *kallsyms_parse(struct kallsyms *list, struct bytes text, size_t *used);
/* Call it after the last line. */
MUST_USE struct usp_error *kallsyms_sort(struct kallsyms *list);
/* Both of those for a file. It gives up quietly once `stop` is set. */
MUST_USE struct usp_error *kallsyms_read(struct kallsyms *list, int fd, const char *name,
                                         const atomic_bool *stop);
/* Both are for this build's own cache. Code that the kernel generates is left out. */
void kallsyms_save(const struct kallsyms *list, struct buffer *out);
MUST_USE struct usp_error *kallsyms_load(struct kallsyms *list, struct bytes saved);
void kallsyms_free(struct kallsyms *list);

/* Fills in the start, the size, the name and the module. */
bool kallsyms_find(const struct kallsyms *list, uint64_t address, struct function_symbol *function);
