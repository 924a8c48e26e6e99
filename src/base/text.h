/* Text that may be malformed or hostile. */
#pragma once

#include "base/buffer.h"

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* The length of the well-formed UTF-8 character that starts `text`, or 0. */
size_t utf8_length(const char *text, uint32_t *code_point);
/* Whether a character would move the cursor, break the line or reorder it. */
bool is_control(uint32_t code_point);
/* Appends text with control characters and malformed UTF-8 spelled as \xNN. */
void put_printable(struct buffer *out, const char *text);
