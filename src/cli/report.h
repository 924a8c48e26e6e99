/* The two shapes of what `report` prints. */
#pragma once

#include "analysis/flat_table.h"
#include "analysis/name_tree.h"
#include "cli/screen.h"
#include "export/json.h"

struct sort_keys {
    unsigned count;
    enum sort_key keys[SORT_KEY_COUNT]; /* in the order of their columns */
};

/* Fills a struct sort_keys from "comm,function". */
option_setter set_sort_keys;
unsigned sort_key_bits(const struct sort_keys *sort);

struct report_view {
    struct screen *screen;
    struct json *json; /* with an open object; NULL for text */
    enum weight weight;
    uint64_t whole;       /* the weight that is 100% */
    double least_percent; /* of what is shown */
    uint64_t most_rows;
};

MUST_USE struct usp_error *report_put_table(const struct report_view *view,
                                            const struct flat_table *table,
                                            const struct sort_keys *sort, bool orders_by_total);
/* The tree is finished, by total. */
MUST_USE struct usp_error *report_put_tree(const struct report_view *view,
                                           const struct name_tree *tree);

/* Both append REPORT_SHARES_WIDTH columns plus `amount_width`, and end with a gap. */
#define REPORT_SHARES_WIDTH 20
void report_put_share_headings(const struct report_view *view, bool leads_with_total,
                               int amount_width);
void report_put_shares(const struct report_view *view, uint64_t leading, uint64_t other,
                       int amount_width);
int report_amount_width(const struct report_view *view);
