#include "export/pprof.h"

#define ZLIB_CONST
#include <zlib.h>

#include "analysis/call_tree.h"
#include "analysis/losses.h"
#include "analysis/scan.h"
#include "base/quantity.h"
#include "export/export.h"
#include "export/json_model.h"
#include "export/pprof_tables.h"
#include "export/protobuf.h"
#include "export/wall_clock.h"
#include "model/properties.h"

/* Stacks are added up until there are this many frames. pprof adds up those that then repeat. */
#define MAX_TREE_NODES (1 << 20)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define GZIP_LEVEL 3
#define GZIP_MEMORY_LEVEL 8

enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES,
    SAMPLE_LABEL
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER
};
enum {
    VALUE_TYPE = 1,
    VALUE_UNIT
};

struct value_type {
    const char *name, *unit;
};

struct pprof {
    enum weight weight;
    struct outlet *out;
    z_stream gzip;
    struct call_tree tree;
    struct pprof_tables tables;
    struct buffer message, part, key;
    const struct recorded_event *event; /* of the first sample */
    bool mixes_events, has_counts;      /* the second: some period is no time */
    uint64_t count, total;
};

struct pprof *pprof_new(enum weight weight, struct outlet *out)
{
    AUTO(pprof) *profile = calloc(1, sizeof(*profile));
    if (!profile || deflateInit2(&profile->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                                 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    profile->weight = weight;
    profile->out = out;
    profile->tree.shape = (struct tree_shape){SPLIT_EVENT | SPLIT_THREAD | SPLIT_WAIT, true};
    return TAKE(profile);
}

void pprof_free(struct pprof *profile)
{
    if (!profile)
        return;
    deflateEnd(&profile->gzip);
    call_tree_free(&profile->tree);
    pprof_tables_free(&profile->tables);
    buffer_free(&profile->message);
    buffer_free(&profile->part);
    buffer_free(&profile->key);
    free(profile);
}

static struct usp_error *compress_pending(struct pprof *profile, int flush)
{
    struct buffer *pending = &profile->tables.out;
    TRY_ALLOC(!pending->failed && !profile->key.failed);
    z_stream *gzip = &profile->gzip;
    gzip->next_in = pending->data;
    gzip->avail_in = pending->size;
    pending->size = 0;
    do {
        uint8_t block[OUTLET_BLOCK_SIZE / 4];
        gzip->next_out = block;
        gzip->avail_out = sizeof(block);
        deflate(gzip, flush);
        buffer_put(&profile->out->buffer, block, gzip->next_out - block);
        TRY(outlet_drain(profile->out));
    } while (!gzip->avail_out);
    return NULL;
}

/* An empty text or a 0 is no label to pprof. */
static void put_label(struct pprof *profile, const char *key, const char *text, uint64_t number)
{
    if (!number && (!text || !*text))
        return;
    protobuf_put_number(&profile->part, LABEL_KEY, pprof_string(&profile->tables, key));
    protobuf_put_number(&profile->part, LABEL_TEXT, pprof_string(&profile->tables, text));
    protobuf_put_number(&profile->part, LABEL_NUMBER, number);
    protobuf_move(&profile->message, SAMPLE_LABEL, &profile->part);
}

static void put_program_labels(struct pprof *profile, const char *labels)
{
    profile->key.size = 0;
    buffer_put(&profile->key, labels, strlen(labels) + 1);
    char *rest = profile->key.failed ? NULL : (char *)profile->key.data;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, "=");
        put_label(profile, key, value, 0);
    }
}

static void put_labels(struct pprof *profile, const struct tree_root *root)
{
    const struct thread_info *thread = &root->thread->info;
    put_label(profile, "event", root->event->info.name, 0);
    put_label(profile, "host", root->thread->source->host, 0);
    put_label(profile, "process", thread->process_name, 0);
    put_label(profile, "comm", thread->comm, 0);
    put_label(profile, "pid", NULL, MAX(thread->pid, 0));
    put_label(profile, "tid", NULL, MAX(thread->tid, 0));
    put_label(profile, "wait", root->wait ? wait_state_name(root->wait) : NULL, 0);
    if (thread->labels)
        put_program_labels(profile, thread->labels);
}

static void put_sample(struct pprof *profile, const struct tree_node *leaf)
{
    const struct tree_root *root = &profile->tree.roots.items[leaf->root];
    struct buffer *part = &profile->part;
    for (const struct tree_node *node = leaf; node->parent != NO_NODE;
         node = &profile->tree.nodes.items[node->parent])
        buffer_put_varint(part, pprof_location(&profile->tables, node->location));
    if (stack_is_truncated(root->status))
        buffer_put_varint(
            part, pprof_named_location(&profile->tables, truncation_mark(root->status).text));
    /* pprof drops a sample that has no location. */
    if (!part->size)
        buffer_put_varint(part, pprof_named_location(&profile->tables, "[no frames]"));
    protobuf_move(&profile->message, SAMPLE_LOCATIONS, part);
    buffer_put_varint(part, leaf->count);
    buffer_put_varint(part, leaf->weight);
    protobuf_move(&profile->message, SAMPLE_VALUES, part);
    put_labels(profile, root);
    protobuf_move(&profile->tables.out, PROFILE_SAMPLE, &profile->message);
}

static struct usp_error *put_samples(struct pprof *profile)
{
    vector_each(node, &profile->tree.nodes) {
        if (node->count)
            put_sample(profile, node);
        if (profile->tables.out.size >= OUTLET_BLOCK_SIZE)
            TRY(compress_pending(profile, Z_NO_FLUSH));
    }
    profile->count += profile->tree.count;
    profile->total += profile->tree.weight;
    call_tree_free(&profile->tree);
    return NULL;
}

struct usp_error *pprof_add(struct pprof *profile, const struct recorded_sample *sample)
{
    if (!profile->event)
        profile->event = sample->event;
    enum event_kind kind = sample->layout->kind;
    profile->mixes_events |= sample->event != profile->event;
    profile->has_counts |=
        sample->layout->is_aggregated || (kind != EVENT_CLOCK && kind != EVENT_OFF_CPU);
    struct recorded_sample weighed = *sample;
    if (profile->weight != WEIGHT_WALL)
        weighed.weight = sample->period;
    TRY(call_tree_add(&profile->tree, &weighed, NULL));
    return profile->tree.nodes.count < MAX_TREE_NODES ? NULL : put_samples(profile);
}

static struct value_type type_of_periods(const struct pprof *profile)
{
    const struct event_info *event = profile->event ? &profile->event->info : NULL;
    if (profile->weight == WEIGHT_WALL)
        return (struct value_type){"wall", "nanoseconds"};
    const char *unit = profile->has_counts || !event ? "count" : "nanoseconds";
    if (!event || profile->mixes_events || event->is_aggregated)
        return (struct value_type){"period", unit};
    return (struct value_type){event->kind == EVENT_CLOCK ? "cpu" : event->name, unit};
}

static void put_value_type(struct pprof *profile, unsigned field, struct value_type type)
{
    protobuf_put_number(&profile->part, VALUE_TYPE, pprof_string(&profile->tables, type.name));
    protobuf_put_number(&profile->part, VALUE_UNIT, pprof_string(&profile->tables, type.unit));
    protobuf_move(&profile->tables.out, field, &profile->part);
}

static void put_text(struct pprof *profile, unsigned field, const char *text)
{
    protobuf_put_number(&profile->tables.out, field, pprof_string(&profile->tables, text));
}

struct usp_error *pprof_finish(struct pprof *profile, const struct pprof_summary *summary)
{
    TRY(put_samples(profile));
    pprof_put_mappings(&profile->tables);
    struct buffer *out = &profile->tables.out;
    struct value_type samples = {"samples", "count"}, periods = type_of_periods(profile);
    put_value_type(profile, PROFILE_SAMPLE_TYPE, samples);
    put_value_type(profile, PROFILE_SAMPLE_TYPE, periods);
    put_text(profile, PROFILE_DEFAULT_SAMPLE_TYPE,
             profile->weight == WEIGHT_SAMPLES ? samples.name : periods.name);
    put_value_type(profile, PROFILE_PERIOD_TYPE, periods);
    protobuf_put_number(out, PROFILE_PERIOD, profile->total / MAX(profile->count, 1));
    protobuf_put_number(out, PROFILE_TIME, summary->start);
    protobuf_put_number(out, PROFILE_DURATION, summary->duration);
    put_text(profile, PROFILE_COMMENT, summary->command);
    if (summary->lost) {
        char text[64];
        snprintf(text, sizeof(text), "%s samples were lost", format_count(summary->lost).text);
        put_text(profile, PROFILE_COMMENT, text);
    }
    TRY(compress_pending(profile, Z_FINISH));
    return outlet_flush(profile->out);
}

static struct usp_error *add_sample(void *profile, const struct recorded_sample *sample)
{
    return pprof_add(profile, sample);
}

struct usp_error *export_pprof(const struct export_job *job)
{
    struct selection *selection = job->selection;
    AUTO(pprof) *profile = pprof_new(selection_weight(selection), job->out);
    TRY_ALLOC(profile);
    TRY(scan_samples(selection, add_sample, profile));
    struct recording *recording = selection_recording(selection);
    struct time_range range = selection_time_range(selection);
    uint64_t offset = recording_wall_offset(recording);
    return pprof_finish(profile, &(struct pprof_summary){
                                     .start = offset ? range.first + offset : 0,
                                     .duration = range.last - range.first,
                                     .lost = selection_losses(selection).samples,
                                     .command = recording_property(recording, PROPERTY_COMMAND),
                                 });
}
