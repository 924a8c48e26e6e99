/* The statically defined probes that a binary lists in its .note.stapsdt section. */
#pragma once

#include "base/vector.h"
#include "binary/elf_file.h"

struct usdt_probe {
    char *name;         /* "provider:name" */
    uint64_t offset;    /* in the file */
    uint64_t semaphore; /* in the file; 0 if it has none */
};

struct usdt_list {
    VECTOR(struct usdt_probe) probes; /* by name, then offset; one for each site */
};

MUST_USE struct usp_error *usdt_list_read(struct usdt_list *list, const struct elf_file *file);
void usdt_list_free(struct usdt_list *list);
