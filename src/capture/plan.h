/* What is being recorded, and what the batch of changes under way wants instead. */
#pragma once

#include "capture/attachment.h"
#include "capture/closer.h"

struct plan {
    struct capture *capture;
    VECTOR(struct target *) targets;
    attachment_list attachments;
    uint32_t last_target;
    bool is_paused, wants_pause;
    struct closer closer;
    int latecomer_timer;
    uint64_t last_change;
};

MUST_USE struct usp_error *plan_new(struct capture *capture, struct plan **plan);
void plan_free(struct plan *plan);
void live_event_free(struct live_event *event);

/* Ends a batch: what was wanted becomes what is, or is forgotten. */
void plan_settle(struct plan *plan, bool is_committed);
