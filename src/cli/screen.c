#include "cli/screen.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <wchar.h>

#include "base/io.h"
#include "base/text.h"
#include "symbols/short_name.h"

#define NARROWEST_NAME 24
#define ELLIPSIS ".."

enum {
    COLOUR_AUTO,
    COLOUR_ALWAYS,
    COLOUR_NEVER,
};

static struct usp_error *set_colour(void *field, const char *text)
{
    static const char *const choices[] = {"auto", "always", "never", NULL};
    return parse_choice(text, choices, field);
}

const struct option_spec screen_option_specs[] = {
    {0, "color", "WHEN", "auto (on a terminal, unless NO_COLOR is set), always or never",
     set_colour, offsetof(struct screen_options, colour)},
    {0, "no-pager", NULL, "do not send long output to $PAGER", set_flag,
     offsetof(struct screen_options, has_no_pager)},
    {'f', "force", NULL, NULL, ignore_flag, 0},
    {0, "stdio", NULL, NULL, set_flag, offsetof(struct screen_options, has_no_pager)},
    {0},
};

/* Whatever fails, the output still reaches the terminal: cat takes over from a missing pager. */
static void start_pager(struct screen *screen)
{
    static const char script[] = "export LESS=\"${LESS-FRX}\"\n"
                                 "[ -z \"$SUDO_UID\" ] || export LESSSECURE=1\n"
                                 "pager=${PAGER-less}\n"
                                 "command -v \"${pager%% *}\" >/dev/null || pager=cat\n"
                                 "eval \"$pager\"";
    char *words[] = {"sh", "-c", (char *)script, NULL};
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC))
        return;
    if (!posix_spawn_file_actions_init(&actions)) {
        if (posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) ||
            posix_spawn(&screen->pager, "/bin/sh", &actions, NULL, words, environ))
            screen->pager = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[0]);
    if (!screen->pager) {
        close(ends[1]);
        return;
    }
    screen->pager_input = ends[1];
    /* The keyboard is the pager's now; to end before it would leave two readers of the terminal. */
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

static struct usp_error *send(const struct screen *screen, const void *data, size_t size)
{
    return write_all(screen->pager ? screen->pager_input : STDOUT_FILENO, data, size,
                     "standard output");
}

static struct usp_error *send_held(struct screen *screen)
{
    size_t size = screen->held.size;
    screen->held.size = 0;
    return send(screen, screen->held.data, size);
}

static struct usp_error *write_screen(void *context, const void *data, size_t size)
{
    struct screen *screen = context;
    if (!screen->rows_left)
        return send(screen, data, size);
    buffer_put(&screen->held, data, size);
    TRY(buffer_check(&screen->held));
    for (size_t i = 0; i < size && screen->rows_left; i++)
        screen->rows_left -= ((const char *)data)[i] == '\n';
    if (screen->rows_left && screen->held.size < OUTLET_BLOCK_SIZE)
        return NULL;
    screen->rows_left = 0;
    start_pager(screen);
    return send_held(screen);
}

void screen_open(struct screen *screen, const struct screen_options *options)
{
    *screen = (struct screen){.out = {write_screen, screen}};
    const char *terminal = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    struct winsize size;
    bool is_terminal = !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    bool is_capable = is_terminal && !(terminal && !strcmp(terminal, "dumb"));
    if (is_terminal)
        screen->columns = size.ws_col ?: 80;
    if (is_capable && !options->has_no_pager)
        screen->rows_left = size.ws_row;
    screen->has_colour = options->colour == COLOUR_AUTO ? is_capable && !(no_colour && *no_colour)
                                                        : options->colour == COLOUR_ALWAYS;
}

struct usp_error *screen_close(struct screen *screen, struct usp_error *outcome)
{
    if (!outcome)
        outcome = outlet_flush(&screen->out);
    error_keep_first(&outcome, send_held(screen));
    if (screen->pager) {
        close(screen->pager_input);
        while (waitpid(screen->pager, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    outlet_free(&screen->out);
    buffer_free(&screen->held);
    if (outcome && error_number(outcome) == EPIPE)
        usp_error_free(TAKE(outcome));
    return outcome;
}

void screen_ink(struct screen *screen, enum ink ink)
{
    static const char *const codes[] = {"0", "1", "2", "31", "32"};
    if (screen->has_colour)
        buffer_printf(&screen->out.buffer, "\033[%sm", codes[ink]);
}

/* By Unicode's tables, whatever the locale: all output is UTF-8. */
static size_t character_width(uint32_t code_point)
{
    static locale_t unicode;
    if (code_point < 0x80 || !(unicode = unicode ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 1;
    locale_t before = uselocale(unicode);
    int width = wcwidth((wchar_t)code_point);
    uselocale(before);
    return width < 0 ? 1 : width;
}

/* The bytes of a printable text that fit in `room` columns. */
static size_t size_that_fits(const char *text, size_t room)
{
    size_t size = 0;
    for (size_t width = 0; text[size];) {
        uint32_t code_point;
        size_t length = utf8_length(text + size, &code_point);
        if ((width += character_width(code_point)) > room)
            break;
        size += MAX(length, 1);
    }
    return size;
}

size_t printable_width(const char *name)
{
    size_t width = 0;
    while (*name) {
        uint32_t code_point;
        size_t length = utf8_length(name, &code_point);
        bool is_escaped = !length || is_control(code_point);
        width += is_escaped ? strlen("\\xNN") : character_width(code_point);
        name += is_escaped ? 1 : length;
    }
    return width;
}

size_t screen_put_padded(struct screen *screen, const char *name, size_t width)
{
    size_t taken = printable_width(name);
    put_printable(&screen->out.buffer, name);
    for (; taken < width; taken++)
        buffer_put_u8(&screen->out.buffer, ' ');
    return taken;
}

void screen_put_fitted(struct screen *screen, const char *name, size_t used)
{
    struct buffer *out = &screen->out.buffer;
    size_t room = MAX(screen->columns, used + NARROWEST_NAME) - used;
    if (!screen->columns || printable_width(name) <= room) {
        put_printable(out, name);
        return;
    }
    CLEANUP(buffer_free) struct buffer brief = {0};
    CLEANUP(buffer_free) struct buffer printable = {0};
    put_short_name(&brief, name);
    put_printable(&printable, buffer_text(&brief));
    const char *text = buffer_text(&printable);
    bool is_cut = printable_width(text) > room;
    buffer_put(out, text, size_that_fits(text, is_cut ? room - strlen(ELLIPSIS) : room));
    buffer_put_text(out, is_cut ? ELLIPSIS : "");
    out->failed |= brief.failed || printable.failed;
}
