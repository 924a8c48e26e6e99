#include "perfdata/faults.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/quantity.h"

void faults_add(struct faults *faults, const char *format, ...)
{
    if (faults->count++)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(faults->first, sizeof(faults->first), format, arguments);
    va_end(arguments);
}

struct usp_error *faults_error(const struct faults *faults, const char *name)
{
    if (!faults->count)
        return NULL;
    if (faults->count == 1)
        return error_new(USP_ERROR_DAMAGED, "%s: %s; all that is readable was used", name,
                         faults->first);
    return error_new(USP_ERROR_DAMAGED, "%s: %s (%s faults in all); all that is readable was used",
                     name, faults->first, format_count(faults->count).text);
}

struct usp_error *faults_absorb(struct faults *faults, struct usp_error *error, uint64_t offset)
{
    if (usp_error_code(error) != USP_ERROR_DAMAGED)
        return error;
    faults_add(faults, "%s at offset %" PRIu64, usp_error_message(error), offset);
    usp_error_free(error);
    return NULL;
}
