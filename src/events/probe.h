/* The syntax of uprobe:, uretprobe:, usdt:, kprobe: and kretprobe:. */
#pragma once

#include "events/event_spec.h"
#include "events/pmu.h"

/* Where the uprobe PMU takes a semaphore's offset in attr.config. */
#define SEMAPHORE_SHIFT 32
/* Each costs a descriptor, and the kernel takes up to 0.1 s to remove one. */
#define MAX_PROBE_SITES 256

bool is_probe(const char *text);
/* Up to the comma that ends it, passing over those in its path and its function's name. */
size_t probe_length(const char *text);
/* Fills a spec that has its name. */
MUST_USE struct usp_error *probe_parse(struct event_spec *spec, const struct pmu_list *pmus);
