/* The unwind table of each binary, compiled on first use. Any thread may call it. */
#pragma once

#include "binary/binary_set.h"
#include "unwind/table.h"

struct table_store;

MUST_USE struct table_store *table_store_new(struct binary_set *binaries);
void table_store_free(struct table_store *store);
DEFINE_AUTO(table_store, table_store_free)

/*
 * The table, which lives as long as the store; or NULL, with the rule that holds for all of the
 * binary instead: RULE_NONE for generated code, else RULE_STOP.
 */
const struct unwind_table *table_store_get(struct table_store *store, uint32_t binary,
                                           struct rule *instead);

/* The same without a store: the caller frees the table. */
struct unwind_table *table_for_binary(struct binary_set *binaries, uint32_t binary,
                                      struct rule *instead);
