#include "binary/own_kernel.h"

#include "base/io.h"
#include "base/text.h"
#include "binary/build_id.h"

/* Only per-CPU variables come before it, and the whole list takes long to make. */
#define MAX_LINES_BEFORE_TEXT 4096

struct build_id own_kernel_build_id(void)
{
    struct build_id id = {0};
    CLEANUP(buffer_free) struct buffer notes = {0};
    if (!error_discard(read_file(&notes, "/sys/kernel/notes"))) {
        struct cursor in = cursor_over(notes.data, notes.size);
        build_id_from_notes(&in, 4, &id);
    }
    return id;
}

uint64_t own_kernel_text(void)
{
    AUTO_FCLOSE FILE *symbols = fopen(OWN_KALLSYMS, "re");
    char line[256];
    uint64_t start_of_code = 0;
    for (int i = 0; symbols && i < MAX_LINES_BEFORE_TEXT && fgets(line, sizeof(line), symbols);
         i++) {
        if (ends_with(line, " _text\n"))
            return strtoull(line, NULL, 16);
        if (ends_with(line, " _stext\n"))
            start_of_code = strtoull(line, NULL, 16);
    }
    return start_of_code;
}
