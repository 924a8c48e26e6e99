/*
 * A program or plug-in whose code has the same size and place for any NUMBER, but another frame, so
 * that walking one with another's table goes wrong.
 */
#include "case.h"

#ifndef NUMBER
#define NUMBER 0
#endif
#define JOIN(a, b) a##b
#define NAMED(a, b) JOIN(a, b)
#define QUOTE(text) #text
#define QUOTED(text) QUOTE(text)

static FRAME void NAMED(variant_, NUMBER)(void)
{
    volatile char frame[256 + 32 * NUMBER];
    frame[0] = 0;
    work("variant_" QUOTED(NUMBER));
    frame[1] = frame[0];
}

void plugin_entry(void);

FRAME void plugin_entry(void)
{
    NAMED(variant_, NUMBER)();
}

FRAME int main(void)
{
    plugin_entry();
    return 0;
}
