#include "stream/series.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"

#define LONGEST_SUFFIX ".20991231-235959.999" UNFINISHED_SUFFIX

struct usp_error *series_check(const struct place *place)
{
    if (strlen(place->name) + strlen(LONGEST_SUFFIX) > NAME_MAX)
        return error_system(ENAMETOOLONG, "cannot add a time to %s", place->path);
    return NULL;
}

static bool is_free(const struct series *series, const char *suffix, struct file_name *name)
{
    time_t seconds = series->last_millisecond / 1000;
    struct tm utc;
    struct stat status;
    char date[32];
    strftime(date, sizeof(date), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &utc));
    snprintf(name->text, sizeof(name->text), "%s.%s.%03u%s", series->place->name, date,
             (unsigned)(series->last_millisecond % 1000), suffix);
    return fstatat(series->place->folder, name->text, &status, AT_SYMLINK_NOFOLLOW) != 0;
}

struct file_name series_name_at(struct series *series, uint64_t time)
{
    struct file_name name;
    do {
        series->last_millisecond = MAX(time / NS_PER_MS, series->last_millisecond + 1);
    } while (!is_free(series, "", &name) || !is_free(series, UNFINISHED_SUFFIX, &name));
    return name;
}

struct file_name series_next_name(struct series *series)
{
    return series_name_at(series, clock_read(CLOCK_REALTIME));
}

struct usp_error *series_finish(struct series *series, struct file_name *name)
{
    struct file_name unfinished = *name;
    name->text[strlen(name->text) - strlen(UNFINISHED_SUFFIX)] = '\0';
    TRY(place_rename(series->place, unfinished.text, name->text));
    if (series->keep)
        TRY_ALLOC(vector_push(&series->finished, *name));
    return NULL;
}

void series_trim(struct series *series, size_t open_count)
{
    struct file_name *names = series->finished.items;
    while (series->finished.count && series->finished.count + open_count > series->keep) {
        unlinkat(series->place->folder, names[0].text, 0);
        memmove(names, names + 1, --series->finished.count * sizeof(*names));
    }
}

void series_free(struct series *series)
{
    vector_free(&series->finished);
}
