/* Reads tracefs, mounting it where nobody else can see it if it is not mounted. */
#pragma once

#include "events/folder.h"
#include "model/tracepoint.h"

struct tracefs;

/* `sysfs` stands for /sys unless it is NULL; nothing is mounted then. */
MUST_USE struct usp_error *tracefs_open(const char *sysfs, struct tracefs **tracefs);
void tracefs_close(struct tracefs *tracefs);
DEFINE_AUTO(tracefs, tracefs_close)

/* Every "system:name", sorted. */
MUST_USE struct usp_error *tracefs_names(const struct tracefs *tracefs, name_list *names);
/* Fills a zeroed tracepoint, which the caller frees. USP_ERROR_NOT_FOUND if there is none. */
MUST_USE struct usp_error *tracefs_load(const struct tracefs *tracefs, const char *full_name,
                                        struct tracepoint *tracepoint);
