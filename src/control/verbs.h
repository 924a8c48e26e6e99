/* The words of `unspool ctl`, and the line that carries them to a recorder. */
#pragma once

#include "record/change.h"

#define MAX_REQUEST_SIZE (64 << 10)

enum status_form {
    STATUS_NOT_ASKED,
    STATUS_AS_TEXT,
    STATUS_AS_JSON,
};

/* Its strings point into the line that it was parsed from. */
struct request {
    change_list changes;
    enum status_form status;
    const char *folder; /* where relative paths start, or NULL */
};

/* Splits `line` in place. `request` starts zeroed, and is freed even after a failure. */
MUST_USE struct usp_error *request_parse(char *line, struct request *request);
void request_free(struct request *request);

/* Appends one word to a line, quoted if it has to be. */
void request_put_word(struct buffer *line, const char *word);
