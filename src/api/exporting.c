#include "api/exporting.h"

#include <errno.h>

#include "api/arguments.h"
#include "api/destination.h"
#include "api/host_settings.h"
#include "api/reading.h"
#include "base/io.h"
#include "stream/place.h"

_Static_assert((int)USP_WEIGHT_WALL == WEIGHT_WALL, "the weights are numbered alike");

struct usp_error *choose_format(const struct usp_export_options *options,
                                const struct export_format **format)
{
    TRY(check_one_destination(options->output, options->write));
    if ((unsigned)options->weight > USP_WEIGHT_WALL || options->reserved)
        return error_new(USP_ERROR_USAGE,
                         "`weight` is none of enum usp_weight, or `reserved` not 0");
    if (options->format)
        TRY(export_format_named(options->format, format));
    else if (!options->output || !(*format = export_format_for_path(options->output)))
        return error_new(USP_ERROR_USAGE, "set `format`, such as to \"pprof\" or \"folded\"");
    if ((*format)->writes_folder && !options->output)
        return error_new(USP_ERROR_USAGE, "%s is a folder of files; name one in `output`",
                         (*format)->name);
    return NULL;
}

struct output_file {
    int fd;
    const char *path;
};

static struct usp_error *write_file(void *context, const void *data, size_t size)
{
    const struct output_file *file = context;
    return write_all(file->fd, data, size, file->path);
}

static struct usp_error *export_to_file(const struct export_format *format,
                                        const struct export_job *job, const char *path)
{
    CLEANUP(place_close) struct place place = NO_PLACE;
    AUTO_CLOSE int fd = -1;
    TRY(place_open(path, &place));
    TRY(place_open_special(&place, true, &fd));
    if (fd < 0)
        TRY(place_replace(&place, &fd));
    struct output_file file = {fd, path};
    CLEANUP(outlet_free) struct outlet out = {write_file, &file};
    struct export_job own = *job;
    own.out = &out;
    TRY(export_run(format, &own));
    return close(take_fd(&fd)) && errno != EINTR ? error_system(errno, "cannot write %s", path)
                                                 : NULL;
}

/* The program's callbacks run in its own locale. */
struct host {
    struct host_settings settings;
    struct callback callback;
    usp_notice_function *notice;
};

static struct usp_error *write_to_host(void *context, const void *data, size_t size)
{
    struct host *host = context;
    locale_t own = uselocale(host->settings.host_locale);
    struct usp_error *error = callback_write(&host->callback, data, size);
    uselocale(own);
    return error;
}

static void tell_host(void *context, const char *message)
{
    const struct host *host = context;
    locale_t own = uselocale(host->settings.host_locale);
    if (host->notice)
        host->notice(host->callback.context, message);
    uselocale(own);
}

static void leave_to_host(struct host *host)
{
    host_settings_restore(&host->settings);
}

struct usp_error *usp_export(struct usp_recording *recording,
                             const struct usp_export_options *options)
{
    REQUIRE(recording);
    struct usp_export_options own;
    TRY(READ_SIZED(own, options));
    const struct export_format *format;
    TRY(choose_format(&own, &format));
    CLEANUP(leave_to_host)
    struct host host = {.callback = {own.write, own.context}, .notice = own.notice};
    CLEANUP(free_filter) struct filter filter = {0};
    TRY(read_filter(own.filter, &filter));
    filter.weight = (enum weight)own.weight;
    filter.wants_one_scale = format->adds_up;
    struct observer observer = observer_for(tell_host, &host);
    AUTO(selection) *selection = NULL;
    TRY(selection_new(recording->recording, &filter, &observer, &selection));
    TRY(host_settings_set_aside(&host.settings, own.output));
    CLEANUP(outlet_free) struct outlet out = {write_to_host, &host};
    struct export_job job = {.selection = selection,
                             .out = &out,
                             .folder = format->writes_folder ? own.output : NULL,
                             .title = basename(recording->name),
                             .observer = &observer};
    TRY(own.write || job.folder ? export_run(format, &job)
                                : export_to_file(format, &job, own.output));
    return check_whole(recording);
}
