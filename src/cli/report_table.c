#include <inttypes.h>

#include "base/text.h"
#include "cli/report.h"
#include "cli/summary.h"
#include "export/json_model.h"

#define HOT_PERCENT 5
/* A longer cell pushes the rest of its own row aside. */
#define WIDEST_COLUMN 32
#define GAP 2

static const struct {
    const char *name, *heading;
    const char *perf_names; /* each between commas */
} key_words[SORT_KEY_COUNT] = {
    [KEY_HOST] = {"host", "Host", ""},
    [KEY_EVENT] = {"event", "Event", ""},
    [KEY_PROCESS] = {"process", "Process", ",pid,"},
    [KEY_THREAD] = {"thread", "Thread", ",tid,"},
    [KEY_COMM] = {"comm", "Comm", ""},
    [KEY_CPU] = {"cpu", "CPU", ""},
    [KEY_STATE] = {"state", "State", ""},
    [KEY_BINARY] = {"binary", "Binary", ",dso,"},
    [KEY_FUNCTION] = {"function", "Function", ",sym,symbol,"},
    [KEY_LINE] = {"line", "Line", ",srcline,"},
    [KEY_ADDRESS] = {"address", "Address", ""},
};

unsigned sort_key_bits(const struct sort_keys *sort)
{
    unsigned bits = 0;
    for (unsigned i = 0; i < sort->count; i++)
        bits |= KEY_BIT(sort->keys[i]);
    return bits;
}

static struct usp_error *find_key(const char *word, int *key)
{
    const char *names[SORT_KEY_COUNT + 1] = {0};
    char listed[64];
    snprintf(listed, sizeof(listed), ",%s,", word);
    for (*key = 0; *key < SORT_KEY_COUNT; ++*key) {
        names[*key] = key_words[*key].name;
        if (strstr(key_words[*key].perf_names, listed))
            return NULL;
    }
    return parse_choice(word, names, key);
}

struct usp_error *set_sort_keys(void *field, const char *text)
{
    struct sort_keys *sort = field;
    AUTO_FREE char *copy = strdup(text);
    TRY_ALLOC(copy);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        int key;
        word += strspn(word, " ");
        /* perf's name for what every table is ordered by. */
        if (!strcmp(word, "overhead"))
            continue;
        TRY(find_key(word, &key));
        if (!(sort_key_bits(sort) & KEY_BIT(key)))
            sort->keys[sort->count++] = key;
    }
    return NULL;
}

int report_amount_width(const struct report_view *view)
{
    size_t widest = strlen(format_weight(view->whole, view->weight).text);
    return (int)MAX(widest, strlen("999.99 ms"));
}

void report_put_share_headings(const struct report_view *view, bool leads_with_total,
                               int amount_width)
{
    static const char *const amounts[] = {"Samples", "Period", "Time"};
    screen_ink(view->screen, INK_BOLD);
    buffer_printf(&view->screen->out.buffer, "#%6s  %7s  %*s  ",
                  leads_with_total ? "Total" : "Self", leads_with_total ? "Self" : "Total",
                  amount_width, amounts[view->weight]);
}

void report_put_shares(const struct report_view *view, uint64_t leading, uint64_t other,
                       int amount_width)
{
    struct buffer *out = &view->screen->out.buffer;
    double share = percent_of(leading, view->whole);
    screen_ink(view->screen, share >= HOT_PERCENT ? INK_RED : INK_PLAIN);
    buffer_printf(out, "%6.2f%%", share);
    screen_ink(view->screen, INK_PLAIN);
    buffer_printf(out, "  %6.2f%%  %*s  ", percent_of(other, view->whole), amount_width,
                  format_weight(leading, view->weight).text);
}

static const char *function_name(const struct frame_key *frame)
{
    return frame->function ? frame->function->name : "[no frames]";
}

static const char *cell_text(struct buffer *cell, const struct flat_row *row, enum sort_key key)
{
    const struct sample_key *sample = &row->sample;
    const struct frame_key *frame = &row->frame;
    cell->size = 0;
    switch (key) {
    case KEY_HOST:
        return *sample->host ? sample->host : "[unknown]";
    case KEY_EVENT:
        return sample->event->info.name;
    case KEY_COMM:
        return *sample->comm ? sample->comm : "[unknown]";
    case KEY_STATE:
        return wait_state_name(sample->wait);
    case KEY_BINARY:
        return frame->function && frame->function->module ? frame->function->module
                                                          : frame->binary->name;
    case KEY_FUNCTION:
        return function_name(frame);
    case KEY_PROCESS:
        buffer_printf(cell, "%d:%s", sample->pid, sample->process_name);
        break;
    case KEY_THREAD:
        buffer_printf(cell, "%d:%s", sample->tid, sample->comm);
        break;
    case KEY_CPU:
        buffer_printf(cell, sample->cpu == CPU_UNKNOWN ? "?" : "%d", sample->cpu);
        break;
    case KEY_LINE:
        buffer_printf(cell, "%s:%" PRIu64, frame->file ?: "??", frame->line);
        break;
    default:
        buffer_printf(cell, "0x%" PRIx64, frame->address);
    }
    return buffer_text(cell);
}

static void put_json_row(struct json *json, const struct flat_row *row, unsigned keys)
{
    const struct sample_key *sample = &row->sample;
    const struct frame_key *frame = &row->frame;
    json_open(json, NULL, '{');
    json_count(json, "self", row->self);
    json_count(json, "total", row->total);
    if (sample->host)
        json_text(json, "host", sample->host);
    if (sample->event)
        json_text(json, "event", sample->event->info.name);
    if (sample->process_name) {
        json_integer(json, "pid", sample->pid);
        json_text(json, "process", sample->process_name);
    }
    if (keys & KEY_BIT(KEY_THREAD))
        json_integer(json, "tid", sample->tid);
    if (sample->comm)
        json_text(json, "comm", sample->comm);
    if (keys & KEY_BIT(KEY_CPU))
        json_integer(json, "cpu", sample->cpu);
    if (keys & KEY_BIT(KEY_STATE))
        json_text(json, "state", wait_state_name(sample->wait));
    if (frame->binary)
        json_text(json, "binary", frame->binary->info.path);
    if (keys & KEY_BIT(KEY_FUNCTION))
        json_text(json, "function", function_name(frame));
    if (frame->function && frame->function->module)
        json_text(json, "module", frame->function->module);
    if (keys & KEY_BIT(KEY_LINE)) {
        json_text(json, "file", frame->file);
        json_count(json, "line", frame->line);
    }
    if (keys & KEY_BIT(KEY_ADDRESS))
        json_address(json, "address", frame->address);
    json_close(json, '}');
}

struct columns {
    struct sort_keys sort;
    size_t widths[SORT_KEY_COUNT];
    struct buffer cell;
};

static void columns_free(struct columns *columns)
{
    buffer_free(&columns->cell);
}

/* Frames are always told apart by binary, so that has a column whether asked for or not. */
static void choose_columns(struct columns *columns, const struct sort_keys *sort)
{
    unsigned bits = sort_key_bits(sort);
    for (unsigned i = 0; i < sort->count; i++) {
        if (sort->keys[i] > KEY_BINARY && !(bits & KEY_BIT(KEY_BINARY))) {
            columns->sort.keys[columns->sort.count++] = KEY_BINARY;
            bits |= KEY_BIT(KEY_BINARY);
        }
        columns->sort.keys[columns->sort.count++] = sort->keys[i];
    }
}

static void measure_columns(struct columns *columns, const struct flat_row *rows, size_t count)
{
    for (unsigned i = 0; i + 1 < columns->sort.count; i++) {
        enum sort_key key = columns->sort.keys[i];
        size_t widest = strlen(key_words[key].heading);
        for (size_t k = 0; k < count && widest < WIDEST_COLUMN; k++) {
            size_t width = printable_width(cell_text(&columns->cell, &rows[k], key));
            widest = MAX(widest, MIN(width, WIDEST_COLUMN));
        }
        columns->widths[i] = widest;
    }
}

/* Without a row, the headings. */
static void put_cells(struct screen *screen, struct columns *columns, const struct flat_row *row,
                      size_t used)
{
    for (unsigned i = 0; i < columns->sort.count; i++) {
        enum sort_key key = columns->sort.keys[i];
        const char *text = row ? cell_text(&columns->cell, row, key) : key_words[key].heading;
        if (i + 1 < columns->sort.count) {
            used += screen_put_padded(screen, text, columns->widths[i]) + GAP;
            buffer_printf(&screen->out.buffer, "%*s", GAP, "");
        } else if (key == KEY_FUNCTION) {
            screen_put_fitted(screen, text, used);
        } else {
            put_printable(&screen->out.buffer, text);
        }
    }
    if (!row)
        screen_ink(screen, INK_PLAIN);
    buffer_put_u8(&screen->out.buffer, '\n');
}

static struct usp_error *put_text_rows(const struct report_view *view, const struct flat_row *rows,
                                       size_t count, const struct sort_keys *sort,
                                       bool orders_by_total)
{
    CLEANUP(columns_free) struct columns columns = {0};
    choose_columns(&columns, sort);
    measure_columns(&columns, rows, count);
    int amount_width = report_amount_width(view);
    size_t used = REPORT_SHARES_WIDTH + amount_width;
    report_put_share_headings(view, orders_by_total, amount_width);
    put_cells(view->screen, &columns, NULL, used);
    for (const struct flat_row *row = rows; row < rows + count; row++) {
        report_put_shares(view, orders_by_total ? row->total : row->self,
                          orders_by_total ? row->self : row->total, amount_width);
        put_cells(view->screen, &columns, row, used);
        TRY(buffer_check(&columns.cell));
        TRY(outlet_drain(&view->screen->out));
    }
    return NULL;
}

struct usp_error *report_put_table(const struct report_view *view, const struct flat_table *table,
                                   const struct sort_keys *sort, bool orders_by_total)
{
    size_t count = vector_partition_point(
        &table->rows, row,
        percent_of(orders_by_total ? row->total : row->self, view->whole) >= view->least_percent);
    count = MIN(count, view->most_rows);
    if (!view->json)
        return count ? put_text_rows(view, table->rows.items, count, sort, orders_by_total) : NULL;
    json_open(view->json, "rows", '[');
    for (size_t i = 0; i < count; i++) {
        put_json_row(view->json, &table->rows.items[i], sort_key_bits(sort));
        TRY(outlet_drain(&view->screen->out));
    }
    json_close(view->json, ']');
    return NULL;
}
