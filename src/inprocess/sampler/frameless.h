/*
 * Recognises code without CFI whose return address is on top of the stack. Following the frame
 * pointer from there would skip its caller. Safe in a signal handler.
 */
#pragma once

#include "base/macros.h"

/* Whether `pc` is in an entry of a PLT, for which lld and mold write no CFI. */
bool is_in_plt_entry(uint64_t pc);
/* Whether `top` returns from a direct call to just before `pc`, to code that pushes no rbp. */
bool is_in_frameless_callee(uint64_t pc, uint64_t top);
