#include "inlined.h"

#ifndef PADDING
#define PADDING 20000
#endif

void secret_other(unsigned long step)
{
    secret_middle(step);
    if (step > 5)
        secret_middle(step * 3);
}

/* For the linker to throw away; it is long enough to cover real code if taken to be at 0. */
void never_called(unsigned long step);
void never_called(unsigned long step)
{
    __asm__ volatile(".fill %c0, 1, 0x90" : : "i"(PADDING));
    secret_middle(step);
}

/* One function under several names. */
int __tally_internal(int value);
int __tally_internal(int value)
{
    return value * 3 + (int)secret_total;
}
int tally(int value) __attribute__((weak, alias("__tally_internal")));
int _tally_old(int value) __attribute__((alias("__tally_internal")));
