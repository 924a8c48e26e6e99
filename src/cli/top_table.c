#include "cli/top_table.h"

#include "base/quantity.h"
#include "base/text.h"

#define BINARY_WIDTH 24
#define LEAST_SHARE 0.00005

static struct usp_error *count_function(struct top_table *table, struct top_event *event,
                                        const struct function *function, double weight)
{
    size_t index = function->index;
    if (index >= event->rows.count)
        TRY_ALLOC(vector_resize(&event->rows, index + 1));
    if (index >= table->last_counted.count)
        TRY_ALLOC(vector_resize(&table->last_counted, index + 1));
    event->rows.items[index].function = function;
    if (table->last_counted.items[index] != table->samples)
        event->rows.items[index].total += weight;
    table->last_counted.items[index] = table->samples;
    return NULL;
}

static struct usp_error *count_sample(void *context, const struct recorded_sample *sample)
{
    struct top_table *table = context;
    if (sample->event->index >= table->events.count)
        TRY_ALLOC(vector_resize(&table->events, sample->event->index + 1));
    struct top_event *event = &table->events.items[sample->event->index];
    double weight = (double)MAX(sample->weight, 1);
    table->samples++;
    event->name = sample->event->info.name;
    event->samples += sample->count;
    event->cut_stacks += stack_is_truncated(sample->status) ? sample->count : 0;
    event->weight += weight;
    for (uint32_t depth = 0; depth < sample->depth; depth++) {
        const struct location *location = sample->stack[depth];
        for (uint32_t i = 0; i < location->position_count; i++)
            TRY(count_function(table, event, location->positions[i].function, weight));
    }
    if (sample->depth) {
        const struct function *leaf =
            innermost_position(sample->stack[sample->depth - 1])->function;
        event->rows.items[leaf->index].self += weight;
    }
    return NULL;
}

void top_table_start(struct top_table *table, const struct filter *filter)
{
    *table = (struct top_table){.reader = {*filter, count_sample, table}};
    table->reader.filter.weight = WEIGHT_PERIOD;
}

static void fade_weights(struct top_table *table, double fade)
{
    vector_each(event, &table->events) {
        event->weight *= fade;
        vector_each(row, &event->rows) {
            row->self *= fade;
            row->total *= fade;
        }
    }
}

struct usp_error *top_table_update(struct top_table *table, double fade, bool is_last)
{
    fade_weights(table, fade);
    return live_reader_read(&table->reader, is_last);
}

void top_table_reset(struct top_table *table)
{
    fade_weights(table, 0);
}

void top_table_free(struct top_table *table)
{
    vector_each(event, &table->events)
        vector_free(&event->rows);
    vector_free(&table->events);
    vector_free(&table->last_counted);
    live_reader_free(&table->reader);
}

size_t top_table_shown_event(const struct top_table *table, const struct top_view *view)
{
    for (size_t i = 0; i < table->events.count; i++) {
        size_t index = (view->event + i) % table->events.count;
        if (table->events.items[index].samples)
            return index;
    }
    return 0;
}

static int by_self(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    if (a->self != b->self)
        return COMPARE(b->self, a->self);
    return a->total != b->total ? COMPARE(b->total, a->total)
                                : strcmp(a->function->name, b->function->name);
}

static int by_total(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    return a->total != b->total ? COMPARE(b->total, a->total) : by_self(a, b);
}

static void put_totals(const struct top_table *table, const struct top_event *event,
                       struct buffer *out)
{
    put_printable(out, event->name);
    buffer_printf(out, ": %s samples, %s with cut stacks, %s lost",
                  format_count(event->samples).text, format_count(event->cut_stacks).text,
                  format_count(table->reader.lost).text);
    size_t sources = recording_source_count(table->reader.recording);
    if (sources > 1)
        buffer_printf(out, ", from %zu recorders", sources);
    buffer_printf(out, "\n%7s %7s  %-*s  %s\n", "Self", "Total", BINARY_WIDTH, "Binary",
                  "Function");
}

/* Cut or padded to `width` characters. */
static void put_column(struct buffer *out, const char *text, size_t width)
{
    CLEANUP(buffer_free) struct buffer printable = {0};
    put_printable(&printable, text);
    const char *rest = buffer_text(&printable);
    for (; width && *rest; width--) {
        uint32_t code_point;
        size_t length = utf8_length(rest, &code_point);
        buffer_put(out, rest, length);
        rest += length;
    }
    buffer_printf(out, "%*s", (int)width, "");
    out->failed |= printable.failed;
}

struct usp_error *top_table_put(const struct top_table *table, const struct top_view *view,
                                struct buffer *out)
{
    if (!table->samples) {
        buffer_put_text(out, "no samples so far\n");
        return buffer_check(out);
    }
    const struct top_event *event = &table->events.items[top_table_shown_event(table, view)];
    AUTO_VECTOR(struct top_row) rows = {0};
    vector_each(row, &event->rows)
        if ((view->sorts_by_total ? row->total : row->self) > LEAST_SHARE * event->weight)
            TRY_ALLOC(vector_push(&rows, *row));
    vector_sort(&rows, view->sorts_by_total ? by_total : by_self);
    rows.count = MIN(rows.count, view->row_limit);
    put_totals(table, event, out);
    vector_each(row, &rows) {
        const struct function *function = row->function;
        buffer_printf(out, "%6.2f%% %6.2f%%  ", 100 * row->self / event->weight,
                      100 * row->total / event->weight);
        put_column(out, function->module ? function->module : function->binary->name, BINARY_WIDTH);
        buffer_put_text(out, "  ");
        put_printable(out, function->name);
        buffer_put_text(out, "\n");
    }
    return buffer_check(out);
}
