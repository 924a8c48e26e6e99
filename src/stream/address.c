#include "stream/address.h"

#include "base/quantity.h"
#include "base/text.h"

int descriptor_named_by(const char *destination)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (!strcmp(destination, "-") || !strcmp(destination, "/dev/stdout"))
        return STDOUT_FILENO;
    if (!strcmp(destination, "/dev/stderr"))
        return STDERR_FILENO;
    if (!strcmp(destination, "/dev/stdin"))
        return STDIN_FILENO;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        uint64_t fd;
        if (starts_with(destination, folders[i]) &&
            !error_discard(parse_count(destination + strlen(folders[i]), &fd)) && fd <= INT32_MAX)
            return (int)fd;
    }
    return -1;
}

struct usp_error *refuse_other_url(const char *address)
{
    int scheme_length = (int)strspn(address, "abcdefghijklmnopqrstuvwxyz");
    if (!scheme_length || !starts_with(address + scheme_length, "://"))
        return NULL;
    return error_new(USP_ERROR_USAGE,
                     "%.*s:// is not supported; use a path, -, unix:PATH or nats://HOST/SUBJECT",
                     scheme_length, address);
}

char *address_without_secrets(const char *address)
{
    const char *at = strrchr(address, '@');
    if (!at || !starts_with(address, NATS_PREFIX))
        return strdup(address);
    char *copy;
    return asprintf(&copy, NATS_PREFIX "%s", at + 1) < 0 ? NULL : copy;
}
