/* The samples of one recording, in series that each of the page's filters takes or leaves whole. */
#pragma once

#include "view/page_tree.h"

#define PAGE_MAX_SAMPLES 30000000

struct page_samples;

/* Scans the selection, and adds its stacks to the tree. */
MUST_USE struct usp_error *page_samples_collect(struct selection *selection, struct page_tree *tree,
                                                struct page_samples **samples);
void page_samples_free(struct page_samples *samples);
DEFINE_AUTO(page_samples, page_samples_free)

/* `site_numbers` is from page_tree_put. */
void page_samples_put(const struct page_samples *samples, const index_list *site_numbers,
                      struct buffer *out);
