/* An -e argument, against the sysfs tree that event_syntax_seeds.py makes; then as two names. */
#include <string.h>

#include "events/event_spec.h"
#include "events/function_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    if (!text)
        return 0;
    CLEANUP(event_list_free) struct event_list list = {.sysfs = "sysfs"};
    if (error_discard(event_list_parse(&list, text)) != (list.specs.count == 0))
        abort();
    vector_each(spec, &list.specs)
        if (!spec->sites.count || event_spec_attr(spec, 0).size != sizeof(spec->attr))
            abort();
    char *name = text;
    const char *typed = strsep(&name, "\n");
    if (!name_matches(typed, typed))
        abort();
    name_matches(typed, name ? name : "");
    return 0;
}
