/* Reduces the DWARF expressions that occur in CFI to a form that the stepper can evaluate. */
#pragma once

#include "base/macros.h"
#include "unwind/rule.h"

/* What an expression computes, with the CFA standing as this register. */
#define REGISTER_CFA REGISTER_COUNT

/*
 * False if it is beyond that form. The instruction pointer is taken to be `address`, and
 * `*uses_address` is set if that mattered, as it does in a PLT.
 */
bool cfi_reduce_expression(struct bytes expression, bool starts_with_cfa, uint64_t address,
                           struct cfa_rule *result, bool *uses_address);
