/* Where a recorder's samples come from: its capture, or the command itself through a gateway. */
#pragma once

#include "record/state.h"

/* The events of each change of the setup. */
typedef VECTOR(struct event_list) parsed_setup;

/* USP_ERROR_UNSUPPORTED, with the reason, if the setup or the command does not allow it. */
MUST_USE struct usp_error *open_gateway(struct recorder *recorder, const parsed_setup *parsed);

/* As their namesakes of the capture, and request_change. */
MUST_USE struct usp_error *sampling_request(struct recorder *recorder, const struct change *change,
                                            struct event_list *events);
MUST_USE struct usp_error *sampling_prepare(struct recorder *recorder);
MUST_USE struct usp_error *sampling_commit(struct recorder *recorder);
void sampling_abort(struct recorder *recorder);
MUST_USE struct usp_error *sampling_flush(struct recorder *recorder);
MUST_USE struct usp_error *sampling_stop(struct recorder *recorder);
MUST_USE struct usp_error *sampling_get_status(struct recorder *recorder,
                                               struct capture_status *status);
uint64_t sampling_now(const struct recorder *recorder);
