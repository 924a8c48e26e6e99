/* Decodes one chunk that holds no samples, with no recording: for tools that rewrite chunks. */
#pragma once

#include "model/binary_info.h"
#include "model/carried.h"
#include "model/event.h"
#include "model/note.h"
#include "model/symbol.h"
#include "model/tracking.h"
#include "spool/chunk.h"

/* Any callback may be NULL. Pointers are borrowed for one call. */
struct record_visitor {
    struct usp_error *(*property)(void *context, const char *key, const char *value);
    struct usp_error *(*event)(void *context, const struct event_info *event);
    struct usp_error *(*binary)(void *context, const struct binary_info *binary);
    struct usp_error *(*tracking)(void *context, const struct tracking *record);
    struct usp_error *(*note)(void *context, const struct note *note);
    struct usp_error *(*carried)(void *context, const struct carried *carried);
    void *context;
    struct symbol_sink symbols;
};

/* Does nothing for other kinds of chunk. USP_ERROR_DAMAGED if the contents make no sense. */
MUST_USE struct usp_error *chunk_visit_records(const struct chunk *chunk,
                                               const struct record_visitor *visitor);
