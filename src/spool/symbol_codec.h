/* The stored form of symbols: sorted by address, so that neighbours differ little. */
#pragma once

#include "base/intern.h"
#include "model/symbol.h"
#include "spool/payload.h"

/* The symbols of one chunk to be. Zeroed to start. */
struct symbol_batch {
    struct intern_table strings;
    VECTOR(struct held_symbol) functions, chains;
    VECTOR(struct held_position) positions;
    struct buffer provenance;
    uint32_t count;
    size_t size; /* roughly what the payload will take */
};

MUST_USE struct usp_error *symbol_batch_add_function(struct symbol_batch *batch,
                                                     const struct function_symbol *function);
MUST_USE struct usp_error *symbol_batch_add_chain(struct symbol_batch *batch,
                                                  const struct source_chain *chain);
MUST_USE struct usp_error *symbol_batch_add_provenance(struct symbol_batch *batch, uint32_t binary,
                                                       const char *text);
/* Fills in the header's count, and empties the batch whatever happens. */
MUST_USE struct usp_error *symbol_batch_seal(struct symbol_batch *batch, struct sealer *sealer,
                                             struct chunk_header header, struct chunk **chunk);
void symbol_batch_free(struct symbol_batch *batch);

/* The sink's callbacks may be NULL. */
MUST_USE struct usp_error *symbols_decode(struct opener *opener, const struct chunk *chunk,
                                          const struct symbol_sink *sink);
