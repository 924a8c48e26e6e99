#include "record/properties.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "binary/own_kernel.h"
#include "model/properties.h"

static struct usp_error *set_number(struct spool_source *source, const char *key, int64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, number);
    return spool_set_property(source, key, text);
}

static struct usp_error *set_joined(struct spool_source *source, const char *key,
                                    const char *const *words, size_t count, const char *separator)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%s", i ? separator : "", words[i]);
    TRY(buffer_check(&text));
    return count ? spool_set_property(source, key, buffer_text(&text)) : NULL;
}

/* It lets `unspool symbolize` name kernel addresses from another boot's symbols. */
static struct usp_error *set_kernel_text(struct spool_source *source)
{
    char text[24];
    uint64_t address = own_kernel_text();
    snprintf(text, sizeof(text), "0x%" PRIx64, address);
    return address ? spool_set_property(source, PROPERTY_KERNEL_TEXT, text) : NULL;
}

struct usp_error *describe_recording(struct spool_source *source,
                                     const struct recorder_options *options, enum unwinder unwinder,
                                     uint64_t now)
{
    const struct symbolizer_options *names = &options->names;
    struct utsname machine;
    uname(&machine);
    TRY(set_number(source, PROPERTY_WALL_OFFSET, clock_read(CLOCK_REALTIME) - now));
    TRY(set_number(source, PROPERTY_CPUS, sysconf(_SC_NPROCESSORS_ONLN)));
    TRY(spool_set_property(source, PROPERTY_HOST, machine.nodename));
    TRY(spool_set_property(source, PROPERTY_KERNEL, machine.release));
    if (unwinder != UNWIND_IN_PROCESS)
        TRY(set_kernel_text(source));
    TRY(spool_set_property(source, PROPERTY_ARCH, machine.machine));
    TRY(spool_set_property(source, PROPERTY_WRITER, "unspool " UNSPOOL_VERSION));
    TRY(spool_set_property(source, PROPERTY_UNWINDER, unwinder_names[unwinder]));
    TRY(spool_set_property(source, PROPERTY_SYMBOLS, symbol_policy_names[names->policy]));
    TRY(set_joined(source, PROPERTY_KEPT_SYMBOLS, names->keep_patterns, names->keep_pattern_count,
                   "\n"));
    size_t words = 0;
    while (names->policy == SYMBOLS_ALL && options->command.argv && options->command.argv[words])
        words++;
    return set_joined(source, PROPERTY_COMMAND, (const char *const *)options->command.argv, words,
                      " ");
}
