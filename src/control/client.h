/* The other end of a control socket. */
#pragma once

#include "base/buffer.h"

/*
 * Sends one request, a line without its end, and appends the answer to `body`. A refusal comes
 * back as the error that the recorder gave. After `stop`, it waits until the recording is closed.
 */
MUST_USE struct usp_error *control_ask(const char *path, const char *line, struct buffer *body);
