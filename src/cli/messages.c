#include "cli/messages.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/thread.h"

#define ERASE_LINE "\r\033[K"
#define PROGRESS_DELAY (500 * NS_PER_MS)
#define PROGRESS_INTERVAL (100 * NS_PER_MS)
/* In a log, progress is whole lines, so it comes seldom. */
#define LOGGED_PROGRESS_INTERVAL (5 * NS_PER_SECOND)

static pthread_mutex_t output_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool status_is_shown;

/* The width of the terminal at standard error, or 0 if it cannot redraw a line. */
static unsigned status_width(void)
{
    const char *terminal = getenv("TERM");
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) || (terminal && !strcmp(terminal, "dumb")))
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

PRINTF_LIKE(2, 0)
static void print_line(unsigned status_columns, const char *format, va_list arguments)
{
    char plain[8192];
    CLEANUP(buffer_free) struct buffer escaped = {0};
    vsnprintf(plain, sizeof(plain), format, arguments);
    put_printable(&escaped, plain);
    const char *text = buffer_text(&escaped);
    if (escaped.failed)
        text = "out of memory; free some or raise the limit (ulimit -v)";
    HOLD(&output_mutex);
    if (status_columns)
        fprintf(stderr, ERASE_LINE "%.*s", (int)status_columns - 1, text);
    else
        fprintf(stderr, "%sunspool: %s\n", status_is_shown ? ERASE_LINE : "", text);
    status_is_shown = status_columns != 0;
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(0, format, arguments);
    va_end(arguments);
}

void status_show(const char *format, ...)
{
    unsigned columns = status_width();
    va_list arguments;
    va_start(arguments, format);
    if (columns)
        print_line(columns, format, arguments);
    va_end(arguments);
}

void status_clear(void)
{
    HOLD(&output_mutex);
    if (status_is_shown)
        fputs(ERASE_LINE, stderr);
    status_is_shown = false;
}

static void say_notice(void *context, const char *message)
{
    (void)context;
    say("%s", message);
}

static void show_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
    static _Atomic uint64_t next_time;
    (void)context;
    if (!activity) {
        next_time = 0;
        status_clear();
        return;
    }
    uint64_t now = clock_now(), due = next_time;
    if (due && now < due)
        return;
    bool is_terminal = status_width() != 0;
    uint64_t interval = due ? PROGRESS_INTERVAL : PROGRESS_DELAY;
    next_time = now + (is_terminal ? interval : LOGGED_PROGRESS_INTERVAL);
    if (!due)
        return;
    struct short_text amount = format_count(done);
    if (total)
        snprintf(amount.text, sizeof(amount.text), "%.0f%%", 100.0 * (double)done / (double)total);
    if (is_terminal)
        status_show("%s: %s", activity, amount.text);
    else
        say("%s: %s", activity, amount.text);
}

const struct observer terminal_observer = {.notice = say_notice, .progress = show_progress};
