/* Turns what threads write into their channels into the model. One thread at a time may use it. */
#pragma once

#include "capture/capture.h"
#include "inprocess/invitation.h"

struct harvester;

/* All samples are of event 0, and go to the consumer's lane 0. Both arguments outlive it. */
MUST_USE struct usp_error *harvester_new(struct binary_set *binaries,
                                         const struct capture_consumer *consumer,
                                         struct harvester **harvester);
/* Closes and unmaps the channels, so their threads must have stopped or be in other processes. */
void harvester_free(struct harvester *harvester);
DEFINE_AUTO(harvester, harvester_free)

/* Takes over the mapped channel, also on failure, and unmaps it once it is closed and drained. */
MUST_USE struct usp_error *harvester_add(struct harvester *harvester,
                                         const struct channel_owner *owner, struct channel *channel,
                                         size_t capacity);
/* Nothing in a channel is trusted: one that makes no sense is dropped, and counted as a loss. */
MUST_USE struct usp_error *harvester_drain(struct harvester *harvester);
/* Closes the channels of processes that have ended without doing so. */
void harvester_find_ended(struct harvester *harvester);

/* Samples from before `time` are passed over from now on; NO_DEADLINE means all. */
void harvester_skip_until(struct harvester *harvester, uint64_t time);

/* The ns that the samples so far stand for, whether passed over or not. */
uint64_t harvester_sampled_time(const struct harvester *harvester);
