#define DEFINING_ERRORS
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

struct usp_error {
    enum usp_code code;
    int number;
    char *message;
};

static struct usp_error out_of_memory = {
    .code = USP_ERROR_MEMORY,
    .number = ENOMEM,
    .message = "out of memory; free some or raise the limit (ulimit -v)",
};

PRINTF_LIKE(4, 0)
static struct usp_error *compose(enum usp_code code, int number, const char *cause,
                                 const char *format, va_list arguments)
{
    char *head;
    if (vasprintf(&head, format, arguments) < 0)
        return &out_of_memory;
    size_t size = strlen(head) + (cause ? strlen(cause) + 2 : 0) + 1;
    struct usp_error *error = malloc(sizeof(*error) + size);
    if (error) {
        *error = (struct usp_error){code, number, (char *)(error + 1)};
        snprintf(error->message, size, "%s%s%s", head, cause ? ": " : "", cause ? cause : "");
    }
    free(head);
    return error ? error : &out_of_memory;
}

struct usp_error *error_new(enum usp_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct usp_error *error = compose(code, 0, NULL, format, arguments);
    va_end(arguments);
    return error;
}

static enum usp_code code_for_number(int number)
{
    switch (number) {
    case ENOMEM:
        return USP_ERROR_MEMORY;
    case EPERM:
    case EACCES:
        return USP_ERROR_PERMISSION;
    case ENOENT:
    case ESRCH:
        return USP_ERROR_NOT_FOUND;
    case ENOSYS:
    case EOPNOTSUPP:
        return USP_ERROR_UNSUPPORTED;
    default:
        return USP_ERROR_SYSTEM;
    }
}

struct usp_error *error_system(int number, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    struct usp_error *error = compose(code_for_number(number), number,
                                      strerror_r(number, text, sizeof(text)), format, arguments);
    va_end(arguments);
    return error;
}

struct usp_error *error_memory(void)
{
    return &out_of_memory;
}

struct usp_error *error_wrap(struct usp_error *cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct usp_error *error =
        compose(cause->code, cause->number, cause->message, format, arguments);
    va_end(arguments);
    usp_error_free(cause);
    return error;
}

struct usp_error *error_copy(const struct usp_error *error)
{
    struct usp_error *copy = error_new(error->code, "%s", error->message);
    if (copy != &out_of_memory)
        copy->number = error->number;
    return copy;
}

int error_number(const struct usp_error *error)
{
    return error ? error->number : 0;
}

void error_keep_first(struct usp_error **first, struct usp_error *error)
{
    if (*first)
        usp_error_free(error);
    else
        *first = error;
}

bool error_discard(struct usp_error *error)
{
    bool failed = error != NULL;
    usp_error_free(error);
    return failed;
}

enum usp_code usp_error_code(const struct usp_error *error)
{
    return error ? error->code : USP_OK;
}

const char *usp_error_message(const struct usp_error *error)
{
    return error ? error->message : "no error";
}

void usp_error_free(struct usp_error *error)
{
    if (error != &out_of_memory)
        free(error);
}
