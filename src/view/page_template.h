/* The page around its data, with the hashes of its script and style. viewer/embed.py makes it. */
#pragma once

extern const char page_before_data[];
extern const char page_after_data[];
