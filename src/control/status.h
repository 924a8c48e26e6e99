/* A recorder's status for people and for programs. Both append to a struct buffer. */
#pragma once

#include "record/recorder.h"

MUST_USE struct usp_error *status_as_text(const struct recorder_status *status, void *out);
MUST_USE struct usp_error *status_as_json(const struct recorder_status *status, void *out);
