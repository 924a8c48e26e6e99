/* The whole terminal, for a display that redraws itself. */
#pragma once

#include <termios.h>

#include "base/error.h"

struct top_screen {
    bool is_open;
    int keyboard; /* -1 if there is none; standard input may be a recording */
    struct termios before;
};

/* Leaves a zeroed screen closed unless standard output is a terminal that can redraw. */
void top_screen_open(struct top_screen *screen);
/* Brings back what the terminal showed. */
void top_screen_close(struct top_screen *screen);

unsigned top_screen_height(void);
/* Shows lines that end in \n, with the one at `marked` in reverse video, and a footer. */
MUST_USE struct usp_error *top_screen_draw(const char *lines, unsigned marked, const char *footer);
/* The next key that was pressed, or 0. */
char top_screen_key(const struct top_screen *screen);
