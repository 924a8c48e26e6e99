/* The tables of one thread in the Firefox Profiler's processed format. */
#pragma once

#include "analysis/call_tree.h"
#include "base/buffer.h"

#define NO_STACK UINT32_MAX

/* The order of meta.categories. */
enum firefox_category {
    CATEGORY_OTHER,
    CATEGORY_USER,
    CATEGORY_KERNEL,
    CATEGORY_JIT,
};

/* The binaries in use, which all threads share. */
struct firefox_libraries {
    VECTOR(const struct recorded_binary *) list;
    struct map places; /* in `list`, by binary index */
};

struct firefox_tables;

/* The tree is by location. Both outlive the tables. */
MUST_USE struct firefox_tables *firefox_tables_new(const struct call_tree *tree,
                                                   struct firefox_libraries *libraries);
void firefox_tables_free(struct firefox_tables *tables);
DEFINE_AUTO(firefox_tables, firefox_tables_free)

/* These two add what is missing. A failure shows in firefox_tables_put. */
uint32_t firefox_stack(struct firefox_tables *tables, uint32_t node);
uint32_t firefox_string(struct firefox_tables *tables, const char *text);

/* Appends the tables as members of a JSON object, each after a comma. */
MUST_USE struct usp_error *firefox_tables_put(const struct firefox_tables *tables,
                                              struct buffer *out);

/* Appends `,"name":[value,value..]`. */
void put_constant_column(struct buffer *out, const char *name, const char *value, size_t length);
