/* The unwind table of each binary, compiled on first use. Any thread may call it. */
#pragma once

#include "binary/binary_set.h"

struct table_store;

MUST_USE struct table_store *table_store_new(struct binary_set *binaries);
void table_store_free(struct table_store *store);
DEFINE_AUTO(table_store, table_store_free)
