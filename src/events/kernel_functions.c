#include "events/kernel_functions.h"

#include "base/io.h"
#include "base/text.h"

struct usp_error *kernel_function_names(name_list *names)
{
    CLEANUP(buffer_free) struct buffer contents = {0};
    TRY(read_file(&contents, "/proc/kallsyms"));
    buffer_put_u8(&contents, 0);
    TRY(buffer_check(&contents));
    char *rest = (char *)contents.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *type = strchr(line, ' ');
        if (!type || !type[1] || !strchr("tTW", type[1]) || type[2] != ' ')
            continue;
        const char *name = type + 3;
        /* These mark the padding in front of a function. */
        if (!starts_with(name, "__pfx_") && !starts_with(name, "__cfi_"))
            TRY(name_list_add(names, name, strcspn(name, "\t")));
    }
    name_list_sort(names);
    return NULL;
}
