/* Ranges of addresses, each with a number, made disjoint for searching. Zeroed to start. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct span {
    uint64_t start, end;
    uint64_t number;
};

typedef VECTOR(struct span) span_list;

/* Leaves out empty ranges and those of code that the linker threw away. */
MUST_USE struct usp_error *spans_add(span_list *spans, uint64_t start, uint64_t end,
                                     uint64_t number);
/* Of ranges with one start the first added wins, as the first copy of a function does in a link. */
MUST_USE struct usp_error *spans_sort(span_list *spans);
const struct span *spans_find(const span_list *spans, uint64_t address);
