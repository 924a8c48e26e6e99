#include "cli/top_screen.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/io.h"

#define ENTER "\033[?1049h\033[?25l" /* the other screen, with no cursor */
#define LEAVE "\033[?25h\033[?1049l"
#define ERASE_LINE "\033[2K"
#define REVERSE "\033[7m"
#define PLAIN "\033[m"

static struct usp_error *show(const char *text)
{
    return write_all(STDOUT_FILENO, text, strlen(text), "to the terminal");
}

void top_screen_open(struct top_screen *screen)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || (terminal && !strcmp(terminal, "dumb")))
        return;
    screen->keyboard = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (tcgetpgrp(screen->keyboard) != getpgrp() || tcgetattr(screen->keyboard, &screen->before))
        auto_close(&screen->keyboard);
    struct termios settings = screen->before;
    settings.c_lflag &= ~(ICANON | ECHO);
    /* Either would leave the shell with the terminal in this state. */
    settings.c_cc[VSUSP] = settings.c_cc[VQUIT] = _POSIX_VDISABLE;
    tcsetattr(screen->keyboard, TCSANOW, &settings);
    screen->is_open = true;
    error_discard(show(ENTER));
}

void top_screen_close(struct top_screen *screen)
{
    if (!screen->is_open)
        return;
    error_discard(show(LEAVE));
    tcsetattr(screen->keyboard, TCSAFLUSH, &screen->before);
    auto_close(&screen->keyboard);
    screen->is_open = false;
}

static struct winsize screen_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row || !size.ws_col)
        return (struct winsize){.ws_row = 24, .ws_col = 80};
    return size;
}

unsigned top_screen_height(void)
{
    return screen_size().ws_row;
}

/* The terminal cuts long lines itself, as only it knows how wide a character is. */
static void put_line(struct buffer *out, unsigned row, const char *text, int length, int bar_width)
{
    buffer_printf(out, "\033[%uH" ERASE_LINE "%s%-*.*s" PLAIN, row + 1, bar_width ? REVERSE : "",
                  bar_width, length, text);
}

struct usp_error *top_screen_draw(const char *lines, unsigned marked, const char *footer)
{
    struct winsize size = screen_size();
    CLEANUP(buffer_free) struct buffer out = {0};
    buffer_put_text(&out, "\033[?7l");
    for (unsigned row = 0; row + 1 < size.ws_row; row++) {
        int length = (int)strcspn(lines, "\n");
        put_line(&out, row, lines, length, row == marked && length ? size.ws_col : 0);
        lines += length + (lines[length] != '\0');
    }
    put_line(&out, size.ws_row - 1, footer, (int)strlen(footer), size.ws_col);
    buffer_put_text(&out, "\033[?7h");
    TRY(buffer_check(&out));
    return show(buffer_text(&out));
}

char top_screen_key(const struct top_screen *screen)
{
    char key;
    return screen->is_open && read(screen->keyboard, &key, 1) == 1 ? key : '\0';
}
