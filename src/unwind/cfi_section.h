/* Finds .eh_frame or .debug_frame, and lists its entries by the code that they describe. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "binary/elf_file.h"

/* A CIE: what several functions' entries share. */
struct cfi_common {
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_column;
    uint8_t address_encoding;
    bool has_augmentation_data, is_signal;
    struct bytes instructions;
};

/* An FDE. */
struct cfi_entry {
    uint64_t offset, size; /* of the code, in the file */
    uint64_t address;      /* of the code */
    uint32_t common;       /* an index */
    struct bytes instructions;
};

struct cfi_section {
    struct buffer contents;
    uint64_t address; /* of the contents, which .eh_frame's pointers are relative to */
    bool is_debug_frame;
    bool is_damaged; /* some entries could not be read */
    VECTOR(struct cfi_common) commons;
    VECTOR(struct cfi_entry) entries; /* by offset */
};

/* Both leave a zeroed section empty if the file has none. */
MUST_USE struct usp_error *cfi_read_eh_frame(const struct elf_file *file,
                                             struct cfi_section *section);
/* `holder` is `file` or its separate debug file. */
MUST_USE struct usp_error *cfi_read_debug_frame(const struct elf_file *file,
                                                const struct elf_file *holder,
                                                struct cfi_section *section);
void cfi_section_free(struct cfi_section *section);

/* Reads the FDE at `position` and its CIE, with no allocation. The entry's offset is not set. */
bool cfi_read_entry(const struct cfi_section *section, uint64_t position, struct cfi_common *common,
                    struct cfi_entry *entry);

/* Reads a DW_EH_PE_* pointer. `address` is that of the cursor's first byte. */
uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address);
