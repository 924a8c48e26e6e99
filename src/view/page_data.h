/* The data inside a page. viewer/src/profile.js reads it, and always comes from the same build. */
#pragma once

#include "view/page.h"

MUST_USE struct usp_error *page_data_put(const struct page_content *content, struct buffer *out);
