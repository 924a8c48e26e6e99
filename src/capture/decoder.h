/* Turns what a lane drains into samples for the consumer. It has a timeline of its own. */
#pragma once

#include "capture/tracker.h"

/* The registers that --unwind copy asks for: all general ones and ip. */
#define COPIED_REGISTERS 0xff01ffULL

struct lane_decoder;

MUST_USE struct lane_decoder *lane_decoder_new(struct capture *capture, unsigned lane);
void lane_decoder_free(struct lane_decoder *decoder);

MUST_USE struct usp_error *decode_delivery(struct lane_decoder *decoder,
                                           const struct delivery *delivery);
/* `loss_cause` is what a LOST record among them is put down to. */
MUST_USE struct usp_error *decode_ring(struct lane_decoder *decoder, struct bytes records, int cpu,
                                       enum loss_cause loss_cause);
/* No sample from before `time` will come any more. */
void lane_decoder_forget(struct lane_decoder *decoder, uint64_t time);
