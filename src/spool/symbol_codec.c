#include "spool/symbol_codec.h"

#define FUNCTION_IS_IDLE 1
#define TYPICAL_RECORD_SIZE 6

/* Strings are held as their id plus 1, and NULL as 0. */
struct held_position {
    uint32_t function, file, line;
};

struct held_symbol {
    uint32_t binary;
    uint32_t arrival; /* keeps a redefinition after what it replaces */
    uint64_t offset;
    union {
        struct {
            uint64_t size;
            uint32_t name, module;
            bool is_idle;
        };
        struct {
            uint32_t first_position, length; /* outermost first */
        };
    };
};

static bool hold_string(struct symbol_batch *batch, const char *text, uint32_t *held)
{
    *held = 0;
    if (!text)
        return true;
    size_t known = batch->strings.keys.count;
    uint32_t id = intern_string(&batch->strings, text);
    if (id == known)
        batch->size += strlen(text);
    *held = id + 1;
    return id != INTERN_NONE;
}

struct usp_error *symbol_batch_add_function(struct symbol_batch *batch,
                                            const struct function_symbol *function)
{
    struct held_symbol held = {function->binary, batch->count, function->start,
                               .size = function->size, .is_idle = function->is_idle};
    TRY_ALLOC(hold_string(batch, function->name, &held.name) &&
              hold_string(batch, function->module, &held.module) &&
              vector_push(&batch->functions, held));
    batch->count++;
    batch->size += TYPICAL_RECORD_SIZE;
    return NULL;
}

struct usp_error *symbol_batch_add_chain(struct symbol_batch *batch,
                                         const struct source_chain *chain)
{
    struct held_symbol held = {chain->binary, batch->count, chain->offset,
                               .first_position = batch->positions.count,
                               .length = MIN(chain->length, MAX_CHAIN_LENGTH)};
    for (uint32_t i = 0; i < held.length; i++) {
        const struct source_position *given = &chain->positions[chain->length - 1 - i];
        struct held_position position = {.line = given->line};
        TRY_ALLOC(hold_string(batch, given->function, &position.function) &&
                  hold_string(batch, given->file, &position.file) &&
                  vector_push(&batch->positions, position));
    }
    TRY_ALLOC(vector_push(&batch->chains, held));
    batch->count++;
    batch->size += TYPICAL_RECORD_SIZE * (held.length + 1);
    return NULL;
}

struct usp_error *symbol_batch_add_provenance(struct symbol_batch *batch, uint32_t binary,
                                              const char *text)
{
    size_t before = batch->provenance.size;
    buffer_put_varint(&batch->provenance, binary);
    put_string(&batch->provenance, text);
    batch->count++;
    batch->size += batch->provenance.size - before;
    return buffer_check(&batch->provenance);
}

void symbol_batch_free(struct symbol_batch *batch)
{
    intern_free(&batch->strings);
    vector_free(&batch->functions);
    vector_free(&batch->chains);
    vector_free(&batch->positions);
    buffer_free(&batch->provenance);
    batch->count = batch->size = 0;
}

/* Where the last function or chain of a column was. */
struct place {
    uint32_t binary;
    uint64_t offset;
};

struct symbol_encoder {
    const struct symbol_batch *batch;
    struct buffer columns[SYMBOL_COLUMN_COUNT];
    uint32_t *references; /* by held string; 0 until it is written */
    uint32_t string_count;
    struct held_position *slots; /* the last position written at each depth */
};

static void encoder_free(struct symbol_encoder *encoder)
{
    for (unsigned i = 0; i < SYMBOL_COLUMN_COUNT; i++)
        buffer_free(&encoder->columns[i]);
    free(encoder->references);
    free(encoder->slots);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct held_symbol *a = left, *b = right;
    return a->binary != b->binary   ? COMPARE(a->binary, b->binary)
           : a->offset != b->offset ? COMPARE(a->offset, b->offset)
                                    : COMPARE(a->arrival, b->arrival);
}

static void put_place(struct buffer *out, struct place *last, const struct held_symbol *symbol)
{
    buffer_put_varint(out, symbol->binary - last->binary);
    buffer_put_varint(out, symbol->offset - (symbol->binary == last->binary ? last->offset : 0));
    *last = (struct place){symbol->binary, symbol->offset};
}

static void read_place(struct cursor *column, struct place *last)
{
    uint32_t step = cursor_varint(column);
    last->binary += step;
    last->offset = (step ? 0 : last->offset) + cursor_varint(column);
}

static void put_reference(struct symbol_encoder *encoder, struct buffer *out, uint32_t held,
                          uint32_t before)
{
    if (!held || held == before) {
        buffer_put_varint(out, held ? STRING_AS_BEFORE : STRING_ABSENT);
    } else if (encoder->references[held]) {
        buffer_put_varint(out, encoder->references[held]);
    } else {
        buffer_put_varint(out, STRING_NEXT);
        put_string(&encoder->columns[SYMBOL_STRINGS],
                   intern_text(&encoder->batch->strings, held - 1));
        encoder->references[held] = STRING_FIRST_INDEX + encoder->string_count++;
    }
}

static void put_functions(struct symbol_encoder *encoder)
{
    struct buffer *out = &encoder->columns[SYMBOL_FUNCTIONS];
    struct place last = {0};
    struct held_symbol before = {0};
    vector_each(function, &encoder->batch->functions) {
        put_place(out, &last, function);
        buffer_put_varint(out, function->size);
        buffer_put_varint(out, function->is_idle ? FUNCTION_IS_IDLE : 0);
        put_reference(encoder, out, function->name, before.name);
        put_reference(encoder, out, function->module, before.module);
        before = *function;
    }
}

static void put_chains(struct symbol_encoder *encoder)
{
    struct buffer *columns = encoder->columns;
    struct place last = {0};
    vector_each(chain, &encoder->batch->chains) {
        const struct held_position *given = encoder->batch->positions.items;
        uint32_t kept = 0;
        while (kept < chain->length &&
               !memcmp(&encoder->slots[kept], &given[chain->first_position + kept], sizeof(*given)))
            kept++;
        put_place(&columns[SYMBOL_CHAINS], &last, chain);
        buffer_put_varint(&columns[SYMBOL_POSITIONS], kept);
        buffer_put_varint(&columns[SYMBOL_POSITIONS], chain->length - kept);
        for (uint32_t i = kept; i < chain->length; i++) {
            struct held_position position = given[chain->first_position + i];
            struct held_position *slot = &encoder->slots[i];
            put_reference(encoder, &columns[SYMBOL_POSITIONS], position.function, slot->function);
            put_reference(encoder, &columns[SYMBOL_POSITIONS], position.file, slot->file);
            buffer_put_zigzag(&columns[SYMBOL_LINES],
                              (int64_t)position.line -
                                  (position.file == slot->file ? slot->line : 0));
            *slot = position;
        }
    }
}

struct usp_error *symbol_batch_seal(struct symbol_batch *batch, struct sealer *sealer,
                                    struct chunk_header header, struct chunk **chunk)
{
    CLEANUP(symbol_batch_free) struct symbol_batch taken = *batch;
    *batch = (struct symbol_batch){0};
    CLEANUP(encoder_free) struct symbol_encoder encoder = {.batch = &taken};
    TRY_ALLOC(encoder.references = calloc(taken.strings.keys.count + 1, sizeof(uint32_t)));
    TRY_ALLOC(encoder.slots = calloc(MAX_CHAIN_LENGTH, sizeof(*encoder.slots)));
    vector_sort(&taken.functions, compare_symbols);
    vector_sort(&taken.chains, compare_symbols);
    put_functions(&encoder);
    put_chains(&encoder);
    encoder.columns[SYMBOL_PROVENANCE] = taken.provenance;
    taken.provenance = (struct buffer){0};
    header.count = taken.count;
    return sealer_seal(sealer, header, encoder.columns, SYMBOL_COLUMN_COUNT, chunk);
}

struct symbol_decoder {
    struct cursor columns[SYMBOL_COLUMN_COUNT];
    VECTOR(const char *) strings;
    const struct symbol_sink *sink;
    struct source_position *slots; /* the outermost is last, as a source_chain has them */
};

static void decoder_free(struct symbol_decoder *decoder)
{
    vector_free(&decoder->strings);
    free(decoder->slots);
}

/* `*text` comes in as the string before. */
static struct usp_error *read_reference(struct symbol_decoder *decoder, struct cursor *column,
                                        const char **text)
{
    uint64_t reference = cursor_varint(column);
    if (reference == STRING_ABSENT) {
        *text = NULL;
    } else if (reference == STRING_NEXT) {
        *text = cursor_string(&decoder->columns[SYMBOL_STRINGS]);
        TRY_ALLOC(vector_push(&decoder->strings, *text));
    } else if (reference != STRING_AS_BEFORE) {
        if (reference - STRING_FIRST_INDEX >= decoder->strings.count)
            return error_malformed();
        *text = decoder->strings.items[reference - STRING_FIRST_INDEX];
    }
    return column->failed || decoder->columns[SYMBOL_STRINGS].failed ? error_malformed() : NULL;
}

static struct usp_error *read_functions(struct symbol_decoder *decoder)
{
    struct cursor *column = &decoder->columns[SYMBOL_FUNCTIONS];
    struct place last = {0};
    for (struct function_symbol function = {0}; cursor_left(column);) {
        read_place(column, &last);
        function.binary = last.binary;
        function.start = last.offset;
        function.size = cursor_varint(column);
        function.is_idle = cursor_varint(column) & FUNCTION_IS_IDLE;
        TRY(read_reference(decoder, column, &function.name));
        TRY(read_reference(decoder, column, &function.module));
        if (decoder->sink->function)
            TRY(decoder->sink->function(decoder->sink->context, &function));
    }
    return NULL;
}

static struct usp_error *read_position(struct symbol_decoder *decoder, struct source_position *slot)
{
    const char *file_before = slot->file;
    TRY(read_reference(decoder, &decoder->columns[SYMBOL_POSITIONS], &slot->function));
    TRY(read_reference(decoder, &decoder->columns[SYMBOL_POSITIONS], &slot->file));
    slot->line = (slot->file == file_before ? slot->line : 0) +
                 (uint32_t)cursor_zigzag(&decoder->columns[SYMBOL_LINES]);
    return NULL;
}

static struct usp_error *read_chains(struct symbol_decoder *decoder)
{
    struct cursor *chains = &decoder->columns[SYMBOL_CHAINS];
    struct cursor *positions = &decoder->columns[SYMBOL_POSITIONS];
    struct source_position *end = decoder->slots + MAX_CHAIN_LENGTH;
    for (struct place last = {0}; cursor_left(chains);) {
        read_place(chains, &last);
        uint64_t kept = cursor_varint(positions);
        uint64_t fresh = cursor_varint(positions);
        if (kept > MAX_CHAIN_LENGTH || fresh > MAX_CHAIN_LENGTH - kept)
            return error_malformed();
        uint32_t length = kept + fresh;
        for (uint32_t i = kept; i < length; i++)
            TRY(read_position(decoder, end - 1 - i));
        if (chains->failed || positions->failed || decoder->columns[SYMBOL_LINES].failed)
            return error_malformed();
        struct source_chain chain = {last.binary, last.offset, length, end - length};
        if (decoder->sink->chain)
            TRY(decoder->sink->chain(decoder->sink->context, &chain));
    }
    return NULL;
}

struct usp_error *symbols_decode(struct opener *opener, const struct chunk *chunk,
                                 const struct symbol_sink *sink)
{
    CLEANUP(decoder_free) struct symbol_decoder decoder = {.sink = sink};
    TRY(opener_open(opener, chunk, decoder.columns, SYMBOL_COLUMN_COUNT));
    TRY_ALLOC(decoder.slots = calloc(MAX_CHAIN_LENGTH, sizeof(*decoder.slots)));
    TRY(read_functions(&decoder));
    TRY(read_chains(&decoder));
    for (struct cursor *column = &decoder.columns[SYMBOL_PROVENANCE]; cursor_left(column);) {
        uint32_t binary = cursor_varint(column);
        const char *text = cursor_string(column);
        if (column->failed)
            return error_malformed();
        if (sink->provenance)
            TRY(sink->provenance(sink->context, binary, text));
    }
    return NULL;
}
