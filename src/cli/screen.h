/* Standard output, as suits a terminal or a pipe. */
#pragma once

#include <sys/types.h>

#include "cli/command.h"
#include "export/outlet.h"

struct screen_options {
    bool has_no_pager;
    int colour; /* 0 by the terminal, 1 always, 2 never */
};

extern const struct option_spec screen_option_specs[];
#define SCREEN_OPTIONS(type, member)                                                               \
    {                                                                                              \
        "Terminal", screen_option_specs, offsetof(type, member)                                    \
    }

/* Write to `out`. What is longer than a terminal goes to $PAGER. It must not move once open. */
struct screen {
    struct outlet out;
    unsigned columns; /* 0 unless it is a terminal */
    bool has_colour;

    unsigned rows_left; /* before a pager is needed; 0 once that is decided */
    struct buffer held;
    int pager_input;
    pid_t pager;
};

void screen_open(struct screen *screen, const struct screen_options *options);
/*
 * Takes the outcome of the writing, sends the rest and waits for the pager. A reader that has gone
 * is no error.
 */
MUST_USE struct usp_error *screen_close(struct screen *screen, struct usp_error *outcome);

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_FAINT,
    INK_RED,
    INK_GREEN,
};

/* For what is written next, if the screen has colour. */
void screen_ink(struct screen *screen, enum ink ink);
/* Appends a name made printable, padded to `width` columns. Returns the columns taken. */
size_t screen_put_padded(struct screen *screen, const char *name, size_t width);
/* Appends a name made printable. On a terminal it is shortened to fit after `used` columns. */
void screen_put_fitted(struct screen *screen, const char *name, size_t used);
/* The columns that a name takes once it is printable. */
size_t printable_width(const char *name);
