/* Spends a fifth of a second in functions that are inlined. It goes with inlined_other.c. */
#include "inlined.h"

#include <time.h>

volatile unsigned long secret_total;

static __attribute__((noinline)) void secret_outer(unsigned long rounds)
{
    for (unsigned long step = 0; step < rounds; step++)
        secret_middle(step);
}

int main(int argc, char **argv)
{
    (void)argv;
    while (clock() < CLOCKS_PER_SEC / 5) {
        secret_outer(100 + argc);
        secret_other(argc);
    }
    return 0;
}
