#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/input.h"
#include "cli/messages.h"
#include "stream/place.h"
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

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return one && other && !stat(one, &a) && !stat(other, &b) && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static struct usp_error *refuse_input_as_output(const struct invocation *invocation)
{
    const struct view_arguments *arguments = invocation->arguments;
    bool is_input = is_same_file(arguments->output, arguments->base);
    for (size_t i = 0; i < invocation->operand_count; i++)
        is_input |= is_same_file(arguments->output, invocation->operands[i]);
    vector_each(path, &arguments->input.paths)
        is_input |= is_same_file(arguments->output, *path);
    if (is_input)
        return error_new(USP_ERROR_USAGE, "%s is an input; give -o another name, such as page.html",
                         arguments->output);
    return NULL;
}

static struct usp_error *save_page(const char *path, const struct buffer *html)
{
    if (!strcmp(path, "-"))
        return write_all(STDOUT_FILENO, html->data, html->size, "standard output");
    CLEANUP(place_close) struct place place = NO_PLACE;
    AUTO_CLOSE int fd = -1;
    TRY(place_open(path, &place));
    TRY(place_open_special(&place, true, &fd));
    if (fd < 0)
        TRY(place_replace(&place, &fd));
    TRY(write_all(fd, html->data, html->size, path));
    if (close(take_fd(&fd)))
        return error_system(errno, "cannot write %s", path);
    say("wrote %s (%s)", path, format_size(html->size).text);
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
    TRY(refuse_input_as_output(invocation));
    TRY(input_open(&input, &arguments->input, invocation));
    TRY(input_select(&input, &filter));
    if (arguments->base) {
        TRY(input_add(&base, arguments->base));
        TRY(input_select(&base, &filter));
    }

    /* Folders stay out of a page that will be passed around. */
    struct page_content content = {
        .recording = {last_part(input.name), input.selection},
        .base = {base.name ? last_part(base.name) : NULL, base.selection},
        .first_weight = arguments->filter.weight,
        .starts_with_idle = arguments->filter.includes_idle,
    };
    CLEANUP(buffer_free) struct buffer html = {0};
    CLEANUP(buffer_free) struct buffer usual_path = {0};
    TRY(page_build(&content, &html));
    buffer_printf(&usual_path, "%s.html", content.recording.name);
    TRY(buffer_check(&usual_path));
    TRY(save_page(arguments->output ?: buffer_text(&usual_path), &html));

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
        "Writes a page with a heatmap, thread lanes, a flame graph and a table of functions.\n"
        "Without -o it is FILE.html in the current folder, and $BROWSER or xdg-open opens it.\n"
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
