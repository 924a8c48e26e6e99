#include "symbols/dwarf/spans.h"

#include "base/address_order.h"

/* Linkers put discarded code at 0 or 1, or so high that its end wraps around. */
#define FIRST_REAL_ADDRESS 2

struct usp_error *spans_add(span_list *spans, uint64_t start, uint64_t end, uint64_t number)
{
    if (start >= FIRST_REAL_ADDRESS && start < end)
        TRY_ALLOC(vector_push(spans, (struct span){start, end, number}));
    return NULL;
}

struct usp_error *spans_sort(span_list *spans)
{
    TRY_ALLOC(sort_by_address(spans));
    uint64_t covered = 0;
    size_t kept = 0;
    vector_each(span, spans) {
        if (span->end <= covered)
            continue;
        span->start = MAX(span->start, covered);
        covered = span->end;
        spans->items[kept++] = *span;
    }
    spans->count = kept;
    return NULL;
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t after = count_up_to(spans, address);
    return after && address < spans->items[after - 1].end ? &spans->items[after - 1] : NULL;
}
