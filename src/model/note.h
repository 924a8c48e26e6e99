/* What happened to the recording itself. The enums' numbers are stored in recordings. */
#pragma once

#include "base/macros.h"

#define NOTE_ANY_EVENT UINT32_MAX

enum note_kind {
    NOTE_LOSS = 0,
    NOTE_THROTTLE = 1,
    NOTE_UNTHROTTLE = 2,
    NOTE_MARK = 3,   /* the user's text */
    NOTE_CHANGE = 4, /* a change of configuration, as the command that made it */
};

enum loss_cause {
    LOSS_RING_FULL = 0,
    LOSS_PARKING_FULL = 1,
    LOSS_QUEUE_FULL = 2,
    LOSS_NESTED = 3,
    LOSS_THROTTLED = 4,
    LOSS_TRACKING = 5, /* tracking records, not samples */
    LOSS_GAP = 6,      /* this copy's reader fell behind; other copies may be whole */
    LOSS_HARDWARE = 7,
    LOSS_SIGNAL_BLOCKED = 8, /* a thread that samples itself did not take its signal */
    LOSS_CAUSE_COUNT
};

struct note {
    enum note_kind kind;
    uint64_t time;
    uint32_t event;        /* or NOTE_ANY_EVENT */
    int32_t cpu;           /* or CPU_UNKNOWN */
    enum loss_cause cause; /* LOSS */
    uint64_t count;        /* LOSS */
    const char *text;      /* MARK, CHANGE */
};

const char *loss_cause_name(enum loss_cause cause);
/* The flag or step that would cure it. */
const char *loss_cause_advice(enum loss_cause cause);
