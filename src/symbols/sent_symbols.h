/* Passes functions and provenance to a sink, less those that it has. It belongs to one thread. */
#pragma once

#include "base/map.h"
#include "model/symbol.h"

struct sent_symbols {
    struct symbol_sink sink;
    struct map hashes;
};

MUST_USE struct usp_error *send_function(struct sent_symbols *sent,
                                         const struct function_symbol *function);
MUST_USE struct usp_error *send_provenance(struct sent_symbols *sent, uint32_t binary,
                                           const char *text);
void sent_symbols_free(struct sent_symbols *sent);
