/*
 * What one aligned stretch of a process's addresses has held over time. Code that replaces other
 * code has a higher version, so that an address and a version name one function. Zeroed to start.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#define REGION_SHIFT 16
#define REGION_SIZE (1U << REGION_SHIFT)
#define CELL_SHIFT 4

struct code_piece {
    uint32_t start, end;    /* within the region */
    uint64_t time;          /* 0 for what was there from the start, of which the last one counts */
    uint64_t position : 48; /* of its record in the file */
    uint64_t version : 16;
};

struct region {
    VECTOR(struct code_piece) pieces; /* in the order of the file */
    size_t kept_count;                /* after the last weeding */
    uint16_t next_versions[REGION_SIZE >> CELL_SHIFT];
};

/* Chooses the version. Code that was wholly replaced by `horizon` may be forgotten. */
MUST_USE struct usp_error *region_add(struct region *region, struct code_piece piece,
                                      uint64_t horizon);
uint16_t region_version_at(const struct region *region, uint32_t offset, uint64_t time);
/* The piece found is cut to where nothing else has its version. */
bool region_find(const struct region *region, uint32_t offset, uint16_t version,
                 struct code_piece *found);
