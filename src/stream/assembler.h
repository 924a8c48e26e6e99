/* Turns the messages of any number of publishers back into chunks: each once, in whole segments. */
#pragma once

#include "stream/backlog.h"
#include "stream/envelope.h"
#include "stream/kinds.h"
#include "stream/recent_map.h"

/* Zeroed but for `kinds` at first. */
struct assembler {
    kind_set kinds;
    struct backlog ready;       /* the result */
    struct map publishers;      /* that have not ended */
    struct recent_map ended;    /* publishers */
    struct recent_map segments; /* the sequence that each must go on with */
    struct gaps gaps;
    uint64_t message_count;
    bool has_seen_an_end;
};

/*
 * Whether this is from a publisher that is met midway. Its messages from `envelope->start` on are
 * then to be added first, as history: that yields its definitions and its unfinished segments.
 */
bool assembler_needs_history(struct assembler *assembler, const struct envelope *envelope);
MUST_USE struct usp_error *assembler_add(struct assembler *assembler,
                                         const struct envelope *envelope, struct bytes body,
                                         bool is_history);
void assembler_free(struct assembler *assembler);
