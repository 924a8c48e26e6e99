/* Parts of the model that look the same in every JSON output. Each adds keys to an open object. */
#pragma once

#include "analysis/losses.h"
#include "analysis/totals.h"
#include "export/json.h"

void json_note(struct json *json, const struct recorded_note *recorded);
/* "stacks" */
void json_stacks(struct json *json, const struct totals *totals);
/* "lost", "losses" and "throttled" */
void json_losses(struct json *json, const struct losses *losses);

const char *event_kind_name(enum event_kind kind);
const char *wait_state_name(enum wait_state wait);
