#include "import/renaming.h"

#include <errno.h>

#include "base/map.h"
#include "import/source_renaming.h"
#include "spool/segment_reader.h"

struct renaming {
    struct chunk_sink copier; /* takes the input's chunks */
    bool is_copying_definitions;
    int fd;
    const char *name;
    struct renaming_options options;
    struct recording *recording;
    struct map sources; /* by id */
    struct chunk_sink *sink;
    uint64_t unknown_chunks;
};

static struct usp_error *rewind_input(const struct renaming *renaming)
{
    if (lseek(renaming->fd, 0, SEEK_SET) < 0)
        return error_system(errno, "cannot read %s", renaming->name);
    return NULL;
}

struct location_search {
    struct renaming *renaming;
    struct map seen;
};

static struct usp_error *see_sample(void *context, struct recorded_sample *sample)
{
    struct location_search *search = context;
    const struct recorded_source *source = sample->thread->source;
    for (uint32_t depth = sample->shared_depth; depth < sample->depth; depth++) {
        const struct location *location = sample->stack[depth];
        bool is_new;
        TRY_ALLOC(
            map_insert(&search->seen, (uint64_t)source->index << 32 | location->index, &is_new));
        if (is_new)
            TRY(source_renaming_saw(map_get_pointer(&search->renaming->sources, source->id),
                                    location));
    }
    return NULL;
}

static void location_search_free(struct location_search *search)
{
    map_free(&search->seen);
}

static struct usp_error *find_locations(struct renaming *renaming)
{
    AUTO(segment_reader) *reader = segment_reader_new(renaming->recording, false);
    CLEANUP(location_search_free) struct location_search search = {renaming};
    TRY_ALLOC(reader);
    for (size_t i = 0; i < recording_segment_count(renaming->recording); i++) {
        TRY(segment_reader_start(reader, recording_segment(renaming->recording, i)));
        while (!segment_reader_has_ended(reader))
            TRY(segment_reader_read_chunk(reader, see_sample, &search));
    }
    return NULL;
}

static struct usp_error *check_options(const struct renaming_options *options)
{
    AUTO(binary_set) *set = NULL;
    AUTO(symbolizer) *symbolizer = NULL;
    TRY(binary_set_new(&options->binaries, &set));
    return symbolizer_new(&options->symbols, set, (struct symbol_sink){0}, &symbolizer);
}

struct usp_error *renaming_new(int fd, const char *name, const struct renaming_options *options,
                               struct renaming **renaming)
{
    TRY(check_options(options));
    AUTO(renaming) *made = malloc(sizeof(*made));
    TRY_ALLOC(made);
    *made = (struct renaming){.fd = fd, .name = name, .options = *options};
    TRY_ALLOC(made->recording = recording_new());
    TRY(rewind_input(made));
    TRY(recording_add_fd(made->recording, fd, (struct bytes){0}, name));
    for (size_t i = 0; i < recording_source_count(made->recording); i++) {
        const struct recorded_source *recorded = recording_source(made->recording, i);
        struct source_renaming *source;
        TRY(source_renaming_new(recorded, &made->options, &source));
        if (!map_put_pointer(&made->sources, recorded->id, source)) {
            source_renaming_free(source);
            return error_memory();
        }
    }
    TRY(find_locations(made));
    *renaming = TAKE(made);
    return NULL;
}

void renaming_free(struct renaming *renaming)
{
    if (!renaming)
        return;
    map_each(entry, &renaming->sources)
        source_renaming_free(entry->pointer);
    map_free(&renaming->sources);
    recording_free(renaming->recording);
    free(renaming);
}

static struct usp_error *copy_chunk(struct chunk_sink *copier, struct chunk *chunk)
{
    struct renaming *renaming = CONTAINER_OF(copier, struct renaming, copier);
    struct source_renaming *source = map_get_pointer(&renaming->sources, chunk->header.source);
    unsigned kind = chunk->header.kind;
    bool is_private = renaming->options.symbols.policy != SYMBOLS_ALL;
    if (chunk_is_definition(kind) != renaming->is_copying_definitions)
        return NULL;
    /* There is no telling what a later version's chunk discloses. */
    if (is_private && !chunk_kind_name(kind)) {
        renaming->unknown_chunks++;
        return NULL;
    }
    if (!chunk_is_definition(kind) && !(is_private && kind == CHUNK_CARRIED))
        return renaming->sink->put(renaming->sink, chunk);
    AUTO(usp_error) *error = source ? source_renaming_copy(source, chunk) : NULL;
    return usp_error_code(error) == USP_ERROR_DAMAGED ? NULL : TAKE(error);
}

static struct usp_error *copy_chunks(struct renaming *renaming, bool definitions,
                                     struct damage *damage)
{
    renaming->copier.put = copy_chunk;
    renaming->is_copying_definitions = definitions;
    TRY(rewind_input(renaming));
    TRY(read_chunks(renaming->fd, (struct bytes){0}, renaming->name, &renaming->copier, damage));
    map_each(entry, &renaming->sources) {
        if (definitions)
            TRY(source_renaming_add(entry->pointer));
        TRY(source_renaming_flush(entry->pointer));
    }
    return NULL;
}

struct usp_error *renaming_run(struct renaming *renaming, struct chunk_sink *sink,
                               struct renaming_summary *summary)
{
    struct damage in_passing = {0};
    renaming->sink = sink;
    *summary = (struct renaming_summary){0};
    map_each(entry, &renaming->sources)
        TRY(source_renaming_start(entry->pointer, sink, summary));
    TRY(copy_chunks(renaming, true, &in_passing));
    TRY(copy_chunks(renaming, false, &in_passing));
    if (renaming->unknown_chunks)
        observer_notice(renaming->options.symbols.observer,
                        "parts that a later version of unspool wrote were left out, since they "
                        "may hold names");
    summary->damage = recording_damage(renaming->recording);
    if (!damage_found(&summary->damage))
        summary->damage = in_passing;
    return NULL;
}
