/* One HTML file that holds the viewer and the selected samples. */
#pragma once

#include "analysis/filter.h"

struct page_source {
    const char *name;
    /* Made with page_filter, since the page chooses the weight and the idle samples itself. */
    struct selection *selection;
};

struct page_content {
    struct page_source recording;
    struct page_source base; /* to compare with; its selection may be NULL */
    enum weight first_weight;
    bool starts_with_idle;
};

/* What to select so that the page can show what `wanted` asks for, and its other choices too. */
struct filter page_filter(const struct filter *wanted);

/* Appends the page. */
MUST_USE struct usp_error *page_build(const struct page_content *content, struct buffer *html);
