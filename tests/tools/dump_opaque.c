/* Prints what the library keeps of a recording without interpreting it, a line each, in hex. */
#include <inttypes.h>

#include "analysis/scan.h"

static void print_bytes(struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        printf("%02x", bytes.data[i]);
    putchar('\n');
}

static struct usp_error *print_carried(void *context, const struct recorded_source *source,
                                       const struct carried *carried)
{
    (void)context;
    (void)source;
    printf("carried %u %" PRIu64 " %u ", carried->kind, carried->time, carried->type);
    print_bytes(carried->bytes);
    return NULL;
}

static struct usp_error *print_extra(void *context, const struct recorded_sample *sample)
{
    (void)context;
    const struct event_info *event = sample->layout;
    printf("extra %" PRIu64 " %" PRIu64 " ", sample->time, event->extra_fields);
    print_bytes(sample->extra);
    printf("attr ");
    print_bytes(event->perf_attr);
    return NULL;
}

static struct usp_error *dump(const char *path)
{
    AUTO(recording) *recording = recording_new();
    AUTO(selection) *selection = NULL;
    TRY_ALLOC(recording);
    TRY(recording_add_file(recording, path));
    TRY(recording_visit_carried(recording, print_carried, NULL));
    TRY(selection_new(recording, &(struct filter){.includes_idle = true}, NULL, &selection));
    return scan_samples(selection, print_extra, NULL);
}

int main(int argc, char **argv)
{
    struct usp_error *error = argc == 2 ? dump(argv[1]) : error_new(USP_ERROR_USAGE, "give a file");
    if (!error)
        return 0;
    fprintf(stderr, "dump_opaque: %s\n", usp_error_message(error));
    usp_error_free(error);
    return 1;
}
