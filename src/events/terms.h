/* What may follow an event's name: /terms/ and :modifiers. */
#pragma once

#include "events/event_spec.h"
#include "events/pmu.h"

/*
 * Applies "a=1,b,name=x". With a PMU, its named events and format fields are terms too, and so
 * are the generic hardware events on a core PMU, which change `attr.type`.
 */
MUST_USE struct usp_error *apply_terms(struct event_spec *spec, const struct pmu *pmu,
                                       const char *terms);

/* Whether every letter is one of perf's modifiers. */
bool looks_like_modifiers(const char *text);
MUST_USE struct usp_error *apply_modifiers(struct event_spec *spec, const char *letters);
