#include "cli/top_display.h"

#include <math.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/stop_signals.h"
#include "cli/top_screen.h"

#define TICK (50 * NS_PER_MS)
#define DEFAULT_REFRESH_TIME NS_PER_SECOND
#define DEFAULT_HALF_LIFE (5 * NS_PER_SECOND)
#define DEFAULT_ROW_LIMIT 20
/* The title, the totals, the headings and the footer. */
#define FRAME_HEIGHT 4
#define HEADINGS_ROW 2

struct display {
    const struct top_options *options;
    const struct top_control *control;
    struct top_screen screen;
    struct top_table table;
    struct top_view view;
    uint64_t last_update, printed_samples;
    bool is_frozen;
};

#define FIELD(name) offsetof(struct top_options, name)
const struct option_spec top_option_specs[] = {
    {0, "refresh", "SECONDS", "time between updates (default 1)", set_seconds, FIELD(refresh_time)},
    {0, "half-life", "SECONDS", "after which a sample counts half (default 5)", set_seconds,
     FIELD(half_life)},
    {0, "cumulative", NULL, "old samples count as much as new ones", set_flag,
     FIELD(is_cumulative)},
    {0, "children", NULL, "sort by total, which includes callees", set_flag, FIELD(sorts_by_total)},
    {'E', "entries", "N", "show so many functions (default: what fits, or 20)", set_count,
     FIELD(row_limit)},
    {0, "comm", "NAMES", "only threads or processes of these names", add_word, FIELD(filter.comms)},
    {0, "comms", "NAMES", NULL, add_word, FIELD(filter.thread_names)},
    {'d', "binary", "NAMES", "only samples taken in these binaries", add_word,
     FIELD(filter.binaries)},
    {0, "dsos", "NAMES", NULL, add_word, FIELD(filter.binaries)},
    {0, "function", "NAMES", "only samples taken in these functions", add_word,
     FIELD(filter.functions)},
    {0, "focus", "REGEX", "only stacks with such a function", add_word, FIELD(filter.focus)},
    {0, "idle", NULL, "count idle samples too", set_flag, FIELD(filter.includes_idle)},
    {0},
};

static struct usp_error *print_table(struct display *display)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    display->view.row_limit =
        display->options->row_limit ? display->options->row_limit : DEFAULT_ROW_LIMIT;
    buffer_put_text(&text, display->printed_samples ? "\n" : "");
    TRY(top_table_put(&display->table, &display->view, &text));
    display->printed_samples = display->table.samples;
    return write_all(STDOUT_FILENO, text.data, text.size, "to standard output");
}

static struct usp_error *draw(struct display *display)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer footer = {0};
    display->view.row_limit = MAX(top_screen_height(), FRAME_HEIGHT) - FRAME_HEIGHT;
    if (display->options->row_limit)
        display->view.row_limit = MIN(display->view.row_limit, display->options->row_limit);
    buffer_put_text(&text, "unspool top: ");
    put_printable(&text, display->control->title);
    buffer_put_text(&text, "\n");
    TRY(top_table_put(&display->table, &display->view, &text));
    buffer_printf(&footer, " q quit   s sort by %s   e next event   z zero   f %s",
                  display->view.sorts_by_total ? "self" : "total",
                  display->is_frozen ? "go on (frozen)" : "freeze");
    return top_screen_draw(buffer_text(&text), HEADINGS_ROW, buffer_text(&footer));
}

static struct usp_error *answer_key(struct display *display, char key)
{
    if (key == 'q')
        stop_is_wanted = 1;
    else if (key == 's')
        display->view.sorts_by_total ^= true;
    else if (key == 'e')
        display->view.event = top_table_shown_event(&display->table, &display->view) + 1;
    else if (key == 'z')
        top_table_reset(&display->table);
    else if (key == 'f')
        display->is_frozen ^= true;
    return draw(display);
}

static struct usp_error *update(struct display *display, bool is_last)
{
    const struct top_options *options = display->options;
    uint64_t half_life = options->half_life ? options->half_life : DEFAULT_HALF_LIFE;
    uint64_t now = clock_now();
    double age = options->is_cumulative ? 0 : (double)(now - display->last_update);
    display->last_update = now;
    return top_table_update(&display->table, exp2(-age / (double)half_life), is_last);
}

static struct usp_error *refresh_if_due(struct display *display)
{
    uint64_t interval = display->options->refresh_time;
    if (clock_now() - display->last_update < (interval ? interval : DEFAULT_REFRESH_TIME))
        return NULL;
    TRY(update(display, false));
    if (display->screen.is_open)
        return display->is_frozen ? NULL : draw(display);
    return display->table.samples > display->printed_samples ? print_table(display) : NULL;
}

static struct usp_error *follow(struct display *display, struct subscription *subscription)
{
    const struct top_control *control = display->control;
    uint64_t start = clock_now();
    while (!subscription->has_ended) {
        if (stop_is_wanted || (control->duration && clock_now() - start >= control->duration)) {
            if (!control->stop)
                break;
            stop_is_wanted = 0;
            control->stop();
        }
        AUTO(chunk) *chunk = NULL;
        TRY(subscription_next(subscription, clock_now() + TICK, &chunk));
        if (chunk)
            TRY(live_reader_add(&display->table.reader, chunk));
        for (char key; (key = top_screen_key(&display->screen));)
            TRY(answer_key(display, key));
        TRY(refresh_if_due(display));
    }
    return update(display, true);
}

static void display_close(struct display *display)
{
    top_screen_close(&display->screen);
    top_table_free(&display->table);
}

struct usp_error *top_display(struct subscription *subscription, const struct top_options *options,
                              const struct top_control *control)
{
    CLEANUP(display_close)
    struct display display = {
        .options = options,
        .control = control,
        .view.sorts_by_total = options->sorts_by_total,
        .last_update = clock_now(),
    };
    top_table_start(&display.table, &options->filter);
    top_screen_open(&display.screen);
    if (display.screen.is_open)
        TRY(draw(&display));
    TRY(follow(&display, subscription));
    top_screen_close(&display.screen);
    if (display.printed_samples && display.printed_samples == display.table.samples)
        return NULL;
    return print_table(&display);
}
