#include "import/source_renaming.h"

#include "base/map.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/vector.h"
#include "model/properties.h"
#include "perfdata/format.h"
#include "spool/records.h"

#define MOST_MENTIONED 10

/* A binary that has frames which lack a name or a line. */
struct wanting_binary {
    uint32_t id; /* within the source */
    const struct binary_info *recorded;
    bool had_names, had_functions;
    VECTOR(struct frame) frames;
    struct map named_starts; /* of those frames' functions */
    bool has_gained;
    char *provenance;
};

struct source_renaming {
    const struct recorded_source *source;
    const struct renaming_options *options;
    struct renaming_summary *summary;
    struct spool_source *out;
    struct symbol_sink sink;
    struct map wanting;   /* by the recording's id */
    struct map by_new_id; /* the same by the binary set's */
    pthread_mutex_t lock; /* for what the symbolizer's threads change */
};

struct usp_error *source_renaming_new(const struct recorded_source *source,
                                      const struct renaming_options *options,
                                      struct source_renaming **renaming)
{
    TRY_ALLOC(*renaming = malloc(sizeof(**renaming)));
    **renaming = (struct source_renaming){source, options, .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

void source_renaming_free(struct source_renaming *renaming)
{
    map_each(entry, &renaming->wanting) {
        struct wanting_binary *binary = entry->pointer;
        vector_free(&binary->frames);
        map_free(&binary->named_starts);
        free(binary->provenance);
        free(binary);
    }
    map_free(&renaming->wanting);
    map_free(&renaming->by_new_id);
    spool_source_free(renaming->out);
    free(renaming);
}

static bool is_private(const struct source_renaming *renaming)
{
    return renaming->options->symbols.policy != SYMBOLS_ALL;
}

static enum disclosure disclosure(const struct source_renaming *renaming, uint32_t id)
{
    const struct symbolizer_options *options = &renaming->options->symbols;
    const struct recorded_binary *binary = source_binary(renaming->source, id);
    if (!binary)
        return is_private(renaming) ? DISCLOSE_NOTHING : DISCLOSE_SOURCES;
    return disclosure_of(&binary->info, options->policy, options->keep_patterns,
                         options->keep_pattern_count);
}

struct usp_error *source_renaming_saw(struct source_renaming *renaming,
                                      const struct location *location)
{
    const struct recorded_binary *recorded = location->binary;
    uint32_t id = location->frame.binary;
    bool is_named = location->positions[0].function->is_named;
    if (!source_binary(renaming->source, id) || recorded->info.kind == BINARY_JIT ||
        recorded->info.kind == BINARY_NAMED || (is_named && innermost_position(location)->file))
        return NULL;
    struct wanting_binary *binary = map_get_pointer(&renaming->wanting, id);
    if (!binary) {
        AUTO_FREE struct wanting_binary *made = calloc(1, sizeof(*made));
        TRY_ALLOC(made && map_put_pointer(&renaming->wanting, id, made));
        binary = TAKE(made);
        binary->id = id;
        binary->recorded = &recorded->info;
    }
    binary->had_names |= is_named;
    binary->had_functions |= location->symbol_size != 0;
    TRY_ALLOC(vector_push(&binary->frames, location->frame) &&
              (!is_named || map_put(&binary->named_starts, location->symbol_start, true)));
    return NULL;
}

struct usp_error *source_renaming_start(struct source_renaming *renaming, struct chunk_sink *sink,
                                        struct renaming_summary *summary)
{
    const struct symbolizer_options *options = &renaming->options->symbols;
    TRY(spool_source_resume(sink, SPOOL_DEFAULT_LEVEL, renaming->source->id, &renaming->out));
    renaming->sink = spool_symbol_sink(renaming->out);
    renaming->summary = summary;
    CLEANUP(buffer_free) struct buffer patterns = {0};
    for (size_t i = 0; i < options->keep_pattern_count; i++)
        buffer_printf(&patterns, "%s%s", i ? "\n" : "", options->keep_patterns[i]);
    if (patterns.size)
        TRY(spool_set_property(renaming->out, PROPERTY_KEPT_SYMBOLS, buffer_text(&patterns)));
    TRY(buffer_check(&patterns));
    return spool_set_property(renaming->out, PROPERTY_SYMBOLS,
                              symbol_policy_names[options->policy]);
}

static struct usp_error *copy_property(void *context, const char *key, const char *value)
{
    struct source_renaming *renaming = context;
    if (!strcmp(key, PROPERTY_SYMBOLS) || !strcmp(key, PROPERTY_KEPT_SYMBOLS) ||
        (is_private(renaming) && !strcmp(key, PROPERTY_COMMAND)))
        return NULL;
    return spool_set_property(renaming->out, key, value);
}

static struct usp_error *copy_event(void *context, const struct event_info *event)
{
    return spool_define_event(((struct source_renaming *)context)->out, event);
}

static struct usp_error *copy_binary(void *context, const struct binary_info *binary)
{
    return spool_define_binary(((struct source_renaming *)context)->out, binary);
}

static struct usp_error *copy_carried(void *context, const struct carried *carried)
{
    bool is_revealing = carried->kind == CARRIED_FEATURE
                            ? feature_is_private(carried->type)
                            : carried->type == RECORD_SIMPLEPERF_SYMBOL;
    return is_revealing ? NULL
                        : spool_add_carried(((struct source_renaming *)context)->out, carried);
}

static struct usp_error *copy_function(void *context, const struct function_symbol *function)
{
    struct source_renaming *renaming = context;
    struct function_symbol copy = *function;
    if (disclosure(renaming, function->binary) == DISCLOSE_NOTHING) {
        renaming->summary->removed_functions += function->name != NULL;
        copy.name = copy.module = NULL;
    }
    return renaming->sink.function(renaming->sink.context, &copy);
}

static struct usp_error *copy_chain(void *context, const struct source_chain *chain)
{
    struct source_renaming *renaming = context;
    if (disclosure(renaming, chain->binary) != DISCLOSE_SOURCES)
        return NULL;
    return renaming->sink.chain(renaming->sink.context, chain);
}

static struct usp_error *copy_provenance(void *context, uint32_t binary, const char *text)
{
    struct source_renaming *renaming = context;
    if (disclosure(renaming, binary) == DISCLOSE_NOTHING)
        text = withheld_provenance(renaming->options->symbols.policy);
    return renaming->sink.provenance(renaming->sink.context, binary, text);
}

struct usp_error *source_renaming_copy(struct source_renaming *renaming, const struct chunk *chunk)
{
    return chunk_visit_records(
        chunk, &(struct record_visitor){
                   .property = copy_property,
                   .event = copy_event,
                   .binary = copy_binary,
                   .carried = copy_carried,
                   .context = renaming,
                   .symbols = {copy_function, copy_chain, copy_provenance, renaming},
               });
}

/* What is found here may be poorer than what the recording has, and must not replace it. */
static struct usp_error *add_function(void *context, const struct function_symbol *function)
{
    struct source_renaming *renaming = context;
    struct wanting_binary *binary = map_get_pointer(&renaming->by_new_id, function->binary);
    if (function->name ? map_get(&binary->named_starts, function->start) : binary->had_functions)
        return NULL;
    HOLD(&renaming->lock);
    struct function_symbol copy = *function;
    copy.binary = binary->id;
    binary->has_gained |= function->name != NULL;
    renaming->summary->added_functions += function->name != NULL;
    return renaming->sink.function(renaming->sink.context, &copy);
}

static struct usp_error *add_chain(void *context, const struct source_chain *chain)
{
    struct source_renaming *renaming = context;
    struct wanting_binary *binary = map_get_pointer(&renaming->by_new_id, chain->binary);
    HOLD(&renaming->lock);
    struct source_chain copy = *chain;
    copy.binary = binary->id;
    binary->has_gained = true;
    renaming->summary->added_chains++;
    return renaming->sink.chain(renaming->sink.context, &copy);
}

static struct usp_error *hold_provenance(void *context, uint32_t id, const char *text)
{
    struct source_renaming *renaming = context;
    struct wanting_binary *binary = map_get_pointer(&renaming->by_new_id, id);
    HOLD(&renaming->lock);
    free(binary->provenance);
    TRY_ALLOC(binary->provenance = strdup(text));
    return NULL;
}

static struct usp_error *add_binary(struct source_renaming *renaming, struct binary_set *set,
                                    struct wanting_binary *binary)
{
    const struct binary_info *found;
    TRY(binary_set_add(set, binary->recorded, &found));
    TRY_ALLOC(map_put_pointer(&renaming->by_new_id, found->id, binary));
    vector_each(frame, &binary->frames)
        frame->binary = found->id;
    if (found->address_delta == binary->recorded->address_delta)
        return NULL;
    struct binary_info completed = *binary->recorded;
    completed.id = binary->id;
    completed.address_delta = found->address_delta;
    return spool_define_binary(renaming->out, &completed);
}

static struct usp_error *conclude(struct source_renaming *renaming)
{
    const struct observer *observer = renaming->options->symbols.observer;
    unsigned nameless = 0;
    map_each(entry, &renaming->by_new_id) {
        const struct wanting_binary *binary = entry->pointer;
        if (!binary->provenance || (binary->had_names && !binary->has_gained))
            continue;
        TRY(renaming->sink.provenance(renaming->sink.context, binary->id, binary->provenance));
        if (starts_with(binary->provenance, NO_NAMES) && ++nameless <= MOST_MENTIONED)
            observer_notice(observer, "no names for %s: %s", binary->recorded->path,
                            binary->provenance + strlen(NO_NAMES));
    }
    if (nameless > MOST_MENTIONED)
        observer_notice(observer, "and none for %u more binaries, which unspool info lists",
                        nameless - MOST_MENTIONED);
    return NULL;
}

struct usp_error *source_renaming_add(struct source_renaming *renaming)
{
    struct symbolizer_options options = renaming->options->symbols;
    options.kernel_text =
        strtoull(source_property(renaming->source, PROPERTY_KERNEL_TEXT) ?: "0", NULL, 16);
    AUTO(binary_set) *set = NULL;
    AUTO(symbolizer) *symbolizer = NULL;
    TRY(binary_set_new(&renaming->options->binaries, &set));
    map_each(entry, &renaming->wanting)
        if (disclosure(renaming, entry->key) != DISCLOSE_NOTHING)
            TRY(add_binary(renaming, set, entry->pointer));
    TRY(symbolizer_new(&options, set,
                       (struct symbol_sink){add_function, add_chain, hold_provenance, renaming},
                       &symbolizer));
    map_each(entry, &renaming->by_new_id) {
        const struct wanting_binary *binary = entry->pointer;
        TRY(symbolizer_request(symbolizer, binary->frames.items, binary->frames.count));
    }
    TRY(symbolizer_wait(symbolizer, NAMING_EVERYTHING, NO_DEADLINE));
    return conclude(renaming);
}

struct usp_error *source_renaming_flush(struct source_renaming *renaming)
{
    return spool_source_flush(renaming->out);
}
