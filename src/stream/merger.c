#include "stream/merger.h"

#include <errno.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/map.h"
#include "spool/layout.h"
#include "spool/recording.h"

struct merge_input {
    const char *name;
    int fd;
    off_t rest_offset; /* after `start`; -1 if it can be read only once */
    size_t start_size;
    uint8_t start[SPOOL_SNIFF_SIZE];
};

struct merger {
    struct chunk_sink sink;
    VECTOR(struct merge_input) inputs;
    struct hub *hub;
    struct map seen, sources;
    uint64_t repeated_samples;
    bool takes_only_definitions, has_all_definitions;
};

static struct usp_error *put(struct chunk_sink *sink, struct chunk *chunk)
{
    struct merger *merger = CONTAINER_OF(sink, struct merger, sink);
    const struct chunk_header *header = &chunk->header;
    if (merger->takes_only_definitions && !chunk_is_definition(header->kind))
        return NULL;
    bool is_new;
    TRY_ALLOC(map_insert(&merger->seen, header_identity(chunk->bytes), &is_new));
    if (!is_new) {
        merger->repeated_samples += chunk_has_samples(header->kind) ? header->count : 0;
        return NULL;
    }
    TRY_ALLOC(map_put(&merger->sources, header->source, 1));
    struct chunk_sink *out = hub_sink(merger->hub);
    TRY(out->put(out, chunk));
    uint64_t ticket = merger->has_all_definitions ? hub_unsettled(merger->hub) : 0;
    if (ticket)
        hub_settle(merger->hub, ticket);
    return NULL;
}

struct merger *merger_new(void)
{
    struct merger *merger = calloc(1, sizeof(*merger));
    if (merger)
        merger->sink.put = put;
    return merger;
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    vector_each(input, &merger->inputs)
        close(input->fd);
    vector_free(&merger->inputs);
    map_free(&merger->seen);
    map_free(&merger->sources);
    free(merger);
}

struct usp_error *merger_add(struct merger *merger, const char *path, const char *name)
{
    bool is_stdin = !strcmp(path, "-");
    struct merge_input input = {.name = is_stdin ? "standard input" : name};
    AUTO_CLOSE int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s%s", input.name,
                            errno == EMFILE ? " (merge fewer at once, or raise ulimit -n)" : "");
    TRY(read_full(fd, input.start, sizeof(input.start), &input.start_size, input.name));
    if (!is_spool_file(input.start, input.start_size))
        return error_new(USP_ERROR_FORMAT, "%s is not a recording; make one with unspool import",
                         input.name);
    input.fd = fd;
    input.rest_offset = lseek(fd, 0, SEEK_CUR);
    TRY_ALLOC(vector_push(&merger->inputs, input));
    take_fd(&fd);
    return NULL;
}

static struct usp_error *read_input(struct merger *merger, const struct merge_input *input,
                                    struct damage *damage)
{
    if (input->rest_offset >= 0 && lseek(input->fd, input->rest_offset, SEEK_SET) < 0)
        return error_system(errno, "cannot read %s", input->name);
    return read_chunks(input->fd, (struct bytes){input->start, input->start_size}, input->name,
                       &merger->sink, damage);
}

/* Names follow their samples. Sent first, they let a rotated file be finished at once. */
static struct usp_error *send_definitions(struct merger *merger)
{
    bool has_pipe = false;
    merger->takes_only_definitions = true;
    vector_each(input, &merger->inputs) {
        has_pipe |= input->rest_offset < 0;
        if (input->rest_offset >= 0)
            TRY(read_input(merger, input, &(struct damage){0}));
    }
    merger->takes_only_definitions = false;
    merger->has_all_definitions = !has_pipe;
    return NULL;
}

struct usp_error *merger_run(struct merger *merger, struct hub *hub,
                             const struct observer *observer, struct merge_totals *totals)
{
    *totals = (struct merge_totals){0};
    merger->hub = hub;
    TRY(send_definitions(merger));
    vector_each(input, &merger->inputs) {
        observer_progress(observer, "merging", input - merger->inputs.items, merger->inputs.count);
        struct damage damage = {0};
        TRY(read_input(merger, input, &damage));
        if (damage_found(&damage)) {
            CLEANUP(buffer_free) struct buffer text = {0};
            damage_describe(&damage, &text);
            observer_notice(observer, "%s: %s", input->name, buffer_text(&text));
            totals->damaged_inputs++;
        }
    }
    observer_progress(observer, NULL, 0, 0);
    totals->sources = merger->sources.count;
    totals->repeated_samples = merger->repeated_samples;
    return NULL;
}
