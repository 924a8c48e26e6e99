/* The streams of a recording by name. A stream is a kind of chunk. */
#pragma once

#include "base/buffer.h"
#include "spool/chunk.h"

/* A set of kinds has a bit for each. Kinds from 31 on share the last. */
typedef uint32_t kind_set;

#define ALL_KINDS UINT32_MAX

static inline kind_set kind_bit(unsigned kind)
{
    return 1U << MIN(kind, 31);
}

/* "probes,aux". The set also has what no copy can do without: definitions and notes. */
MUST_USE struct usp_error *parse_kinds(const char *names, kind_set *kinds);
void put_kinds(struct buffer *out, kind_set kinds);
