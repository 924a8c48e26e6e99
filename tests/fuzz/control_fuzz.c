/* A line of the control protocol. Whatever it is, it also survives being quoted as a mark. */
#include "control/verbs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    CLEANUP(buffer_free) struct buffer line = {0}, described = {0};
    CLEANUP(request_free) struct request mark = {0}, request = {0};
    request_put_word(&line, "mark");
    request_put_word(&line, text);
    if (strchr(buffer_text(&line), '\n') ||
        error_discard(request_parse((char *)buffer_text(&line), &mark)) ||
        mark.changes.count != 1 || strcmp(mark.changes.items->text, text) != 0)
        abort();
    error_discard(request_parse(text, &request));
    vector_each(change, &request.changes)
        change_describe(change, &described);
    return 0;
}
