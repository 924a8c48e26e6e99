#pragma once

extern volatile unsigned long secret_total;

static inline __attribute__((always_inline)) void secret_inner(unsigned long step)
{
    for (unsigned long i = 0; i < 1000 + step % 7; i++)
        secret_total += i;
}

static inline __attribute__((always_inline)) void secret_middle(unsigned long step)
{
    secret_inner(step);
    if (__builtin_expect(step == 1UL << 40, 0))
        __builtin_abort();
}

void secret_other(unsigned long step);
