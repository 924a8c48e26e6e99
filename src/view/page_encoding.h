/* What the writers of a page's data share. Numbers are varints; a list is a count and its items. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

/* Samples are placed to the microsecond, which saves ten bits each. TIME_STEP in profile.js. */
#define PAGE_TIME_STEP NS_PER_US

/* Its length, then the text with control characters and malformed UTF-8 spelled out. */
void page_put_text(struct buffer *out, const char *text);

RETURNS_ERROR struct usp_error *page_too_large(uint64_t limit, const char *what);
