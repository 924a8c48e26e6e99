#include "export/export.h"

#include "base/text.h"

const struct export_format export_formats[] = {
    {"folded", export_folded, ".folded", .adds_up = true},
    {"jsonl", export_jsonl, ".jsonl"},
    {"pprof", export_pprof, ".pb.gz", .adds_up = true, .is_binary = true},
    {"ctf", export_ctf, ".ctf", .writes_folder = true},
    {"firefox", export_firefox, .adds_up = true},
    {"svg", export_svg, ".svg", .adds_up = true},
    {"perf", export_perf, ".data", .is_binary = true},
    {0},
};

void put_export_formats(struct buffer *out)
{
    for (const struct export_format *each = export_formats; each->name; each++)
        buffer_printf(out, "%s%s",
                      each == export_formats ? ""
                      : each[1].name         ? ", "
                                             : " or ",
                      each->name);
}

struct usp_error *export_format_named(const char *name, const struct export_format **format)
{
    for (*format = export_formats; (*format)->name; ++*format)
        if (!strcmp((*format)->name, name))
            return NULL;
    CLEANUP(buffer_free) struct buffer names = {0};
    put_export_formats(&names);
    return error_new(USP_ERROR_USAGE, "there is no format '%s'; use %s", name, buffer_text(&names));
}

const struct export_format *export_format_for_path(const char *path)
{
    for (const struct export_format *each = export_formats; each->name; each++)
        if (each->ending && ends_with(path, each->ending))
            return each;
    return NULL;
}

struct usp_error *export_run(const struct export_format *format, const struct export_job *job)
{
    TRY(format->run(job));
    return format->writes_folder ? NULL : outlet_flush(job->out);
}
