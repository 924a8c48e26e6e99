/* What report, diff and info say about the samples as a whole. */
#pragma once

#include "analysis/losses.h"
#include "analysis/totals.h"
#include "base/quantity.h"
#include "cli/screen.h"
#include "export/json.h"

/* The words of --weight, by enum weight and NULL-terminated. */
extern const char *const weight_names[];

struct short_text format_duration(uint64_t nanoseconds); /* 1.25 s */
struct short_text format_weight(uint64_t amount, enum weight weight);
/* Appends "99.5% whole, 12 cut" and the like. */
void put_stack_shares(struct buffer *out, const struct totals *totals);

/* Comment lines on samples, cut stacks and losses, each with `label` after its "# ". */
void summary_put_text(struct screen *screen, const char *label, const struct selection *selection,
                      const struct totals *totals);
/* The same as keys of an open object. */
void summary_put_json(struct json *json, const struct selection *selection,
                      const struct totals *totals);
