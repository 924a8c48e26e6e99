/* Self and total weight by any mix of keys. Memory follows the rows, not the samples or stacks. */
#pragma once

#include "analysis/filter.h"
#include "analysis/totals.h"

enum sort_key {
    /* Of the sample. */
    KEY_HOST,
    KEY_EVENT,
    KEY_PROCESS,
    KEY_THREAD,
    KEY_COMM,
    KEY_CPU,
    KEY_STATE,
    /* Of each frame. */
    KEY_BINARY,
    KEY_FUNCTION,
    KEY_LINE,
    KEY_ADDRESS,
    SORT_KEY_COUNT
};

#define KEY_BIT(key) (1u << (key))
#define FRAME_KEYS (KEY_BIT(SORT_KEY_COUNT) - KEY_BIT(KEY_BINARY))

/* In both, what the table is not keyed by is NULL or 0. They are hashed, so have no padding. */
struct sample_key {
    const char *host;
    const struct recorded_event *event;
    const char *process_name, *comm;
    int32_t pid, tid, cpu;
    enum wait_state wait;
};

struct frame_key {
    const struct recorded_binary *binary; /* with any frame key */
    const struct function *function;      /* NULL also for a sample with no frames */
    const char *file;
    uint64_t line, address;
};

struct flat_row {
    struct sample_key sample;
    struct frame_key frame;
    uint64_t self;
    uint64_t total; /* of the samples that have the key at any depth, however often */
};

struct flat_table {
    VECTOR(struct flat_row) rows;
    struct totals totals;
};

/* `keys` has a KEY_BIT for each key. Rows fall by self, or else by total; ties go by name. */
MUST_USE struct usp_error *flat_table_build(struct flat_table *table, struct selection *selection,
                                            unsigned keys, bool orders_by_total);
void flat_table_free(struct flat_table *table);
