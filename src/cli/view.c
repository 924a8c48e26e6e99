#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/messages.h"
#include "cli/output_file.h"
#include "view/page.h"

/* An opener that fails does so at once; one that is the browser itself does not end at all. */
#define OPENER_PATIENCE_MS 500
#define OPENER_POLL_MS 20

struct view_arguments {
    struct input_options input;
    struct filter filter;
    const char *output, *base;
};

static const struct option_spec view_option_specs[] = {
    {'o', "output", "PAGE", "write the page there, or with - to standard output; do not open it",
     set_text, offsetof(struct view_arguments, output)},
    {0, "base", "FILE", "compare with this recording, as the baseline", set_text,
     offsetof(struct view_arguments, base)},
    {0},
};

/* Folders stay out of a page that will be passed around. A perf.data may be a folder itself. */
static char *copy_file_name(const char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end);
    const char *start = slash ? slash + 1 : path;
    return strndup(start, path + end - start);
}

static struct usp_error *save_page(const char *path, const struct buffer *html,
                                   const struct input *input, const struct input *base)
{
    struct stat status;
    if (!stat(path, &status) && input_has_file(base, &status))
        return error_new(USP_ERROR_USAGE, "%s is the baseline; give -o another name", path);
    struct output_file file;
    TRY(output_file_open(&file, path, input));
    TRY(output_file_close(&file, file.out.write(file.out.context, html->data, html->size)));
    if (!is_standard_output(path))
        say("wrote %s (%s)", path, format_size(file.size).text);
    return NULL;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

/* NULL where a browser cannot appear, or would run as root on someone's desktop. */
static const char *choose_opener(void)
{
    if (geteuid() == 0 && is_set("SUDO_UID"))
        return NULL;
    if (is_set("BROWSER"))
        return getenv("BROWSER");
    return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
}

static bool has_failed_soon(pid_t child)
{
    for (unsigned waited = 0; waited < OPENER_PATIENCE_MS; waited += OPENER_POLL_MS) {
        int status;
        if (waitpid(child, &status, WNOHANG) == child)
            return status != 0;
        usleep(OPENER_POLL_MS * NS_PER_MS / NS_PER_US);
    }
    return false;
}

/* In a session of its own and away from the terminal, since the browser outlives this command. */
static bool start_opener(const char *opener, const char *page)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    char *words[] = {(char *)opener, (char *)page, NULL};
    pid_t child;
    int failure = posix_spawn_file_actions_init(&actions) | posix_spawnattr_init(&attributes) |
                  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        failure |= posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    failure = failure ?: posix_spawnp(&child, opener, &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return !failure && !has_failed_soon(child);
}

static void open_page(const char *path)
{
    AUTO_FREE char *absolute = realpath(path, NULL);
    const char *opener = choose_opener();
    if (!opener)
        say("open %s in a browser", absolute ?: path);
    else if (!absolute || !start_opener(opener, absolute))
        say("%s could not open the page; open %s in a browser", opener, absolute ?: path);
}

static struct usp_error *run_view(struct invocation *invocation)
{
    const struct view_arguments *arguments = invocation->arguments;
    struct filter filter = page_filter(&arguments->filter);
    CLEANUP(input_close) struct input input = {0};
    CLEANUP(input_close) struct input base = {0};
    TRY(input_open(&input, &arguments->input, invocation));
    TRY(input_select(&input, &filter));
    if (arguments->base) {
        TRY(input_add(&base, &arguments->input, arguments->base));
        TRY(input_select(&base, &filter));
    }

    AUTO_FREE char *name = copy_file_name(input.name);
    AUTO_FREE char *base_name = copy_file_name(base.name ?: "");
    TRY_ALLOC(name && base_name);
    struct page_content content = {
        .recording = {name, input.selection},
        .base = {base_name, base.selection},
        .first_weight = arguments->filter.weight,
        .starts_with_idle = arguments->filter.includes_idle,
    };
    CLEANUP(buffer_free) struct buffer html = {0};
    CLEANUP(buffer_free) struct buffer usual_path = {0};
    TRY(page_build(&content, &html));
    buffer_printf(&usual_path, "%s.html", name);
    TRY(buffer_check(&usual_path));
    TRY(save_page(arguments->output ?: buffer_text(&usual_path), &html, &input, &base));

    input_conclude(&input, invocation);
    if (arguments->base)
        input_conclude(&base, invocation);
    if (!arguments->output)
        open_page(buffer_text(&usual_path));
    return NULL;
}

DEFINE_COMMAND(view) = {
    .name = "view",
    .rank = 25,
    .summary = "show a recording in a browser, as one HTML file that sends nothing anywhere",
    .usage = "[FILE].. [--base FILE] [-o PAGE.html] [FILTER]..",
    .description =
        "Writes a page with a heatmap, thread lanes, a flame graph and a table of functions. "
        "Without -o it is FILE.html in the current folder, and $BROWSER or xdg-open opens it. "
        "Filters decide what the file holds; --weight and --idle only choose how it opens.",
    .examples = "unspool view\n"
                "unspool view after.spool --base before.spool -o change.html\n"
                "unspool view --time 60,120 --comm postgres -o minute.html\n",
    .groups =
        (const struct option_group[]){
            {"Options", view_option_specs, 0},
            INPUT_OPTIONS(struct view_arguments, input),
            FILTER_OPTIONS(struct view_arguments, filter),
            {0},
        },
    .arguments_size = sizeof(struct view_arguments),
    .run = run_view,
};
