#include "perfdata/tracing.h"

#include "base/text.h"

static const char magic[] = "\027\010Dtracing";

/* The rest of the line that starts with `key`, or NULL. */
static const char *find_line(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (starts_with(line, key))
            return line + strlen(key);
    }
    return NULL;
}

static struct usp_error *add_format(const char *system, struct cursor file, struct arena *storage,
                                    struct map *formats)
{
    enum {
        MAX_NAME_LENGTH = 512
    };
    const char *text = arena_copy(storage, file.data, file.size);
    TRY_ALLOC(text);
    const char *event = find_line(text, "name: "), *id = find_line(text, "ID: ");
    if (!event || !id)
        return NULL;
    char name[MAX_NAME_LENGTH];
    snprintf(name, sizeof(name), "%.*s:%.*s", MAX_NAME_LENGTH / 2, system,
             (int)MIN(strcspn(event, "\n"), MAX_NAME_LENGTH / 4), event);
    struct tracepoint_format *format = arena_alloc(storage, sizeof(*format));
    TRY_ALLOC(format && (format->name = arena_strdup(storage, name)));
    format->text = text;
    TRY_ALLOC(map_put_pointer(formats, strtoull(id, NULL, 10), format));
    return NULL;
}

static struct usp_error *read_system(struct cursor *data, const char *system, struct arena *storage,
                                     struct map *formats)
{
    for (uint32_t count = cursor_u32(data); count && !data->failed; count--)
        TRY(add_format(system, cursor_slice(data, cursor_u64(data)), storage, formats));
    return NULL;
}

struct usp_error *tracing_data_read(struct cursor *data, struct arena *storage, struct map *formats)
{
    const uint8_t *start = cursor_take(data, strlen(magic));
    if (!start || memcmp(start, magic, strlen(magic)) != 0) {
        cursor_fail(data);
        return NULL;
    }
    cursor_string(data); /* version */
    data->big_endian = cursor_u8(data);
    cursor_u8(data);  /* the size of a long */
    cursor_u32(data); /* the size of a page */
    for (int header = 0; header < 2; header++) {
        cursor_string(data);
        cursor_take(data, cursor_u64(data));
    }
    TRY(read_system(data, "ftrace", storage, formats));
    for (uint32_t count = cursor_u32(data); count && !data->failed; count--)
        TRY(read_system(data, cursor_string(data), storage, formats));
    return NULL;
}

static void put_string(struct buffer *out, const char *text, size_t length)
{
    buffer_put(out, text, length);
    buffer_put_u8(out, 0);
}

static void put_named_file(struct buffer *out, const char *name, const char *contents)
{
    put_string(out, name, strlen(name));
    buffer_put_u64(out, strlen(contents));
    buffer_put_text(out, contents);
}

/* Machines number their tracepoints differently, and one file may hold several machines. */
static void put_renumbered(struct buffer *out, const char *text, size_t id)
{
    const char *old_id = find_line(text, "ID: ") ?: strchr(text, 0);
    const char *rest = strchrnul(old_id, '\n');
    char number[24];
    int digits = snprintf(number, sizeof(number), "%zu", id);
    buffer_put_u64(out, old_id - text + digits + strlen(rest));
    buffer_put(out, text, old_id - text);
    buffer_put_text(out, number);
    buffer_put_text(out, rest);
}

void tracing_data_put(struct buffer *out, const struct tracepoint_format *formats, size_t count)
{
    buffer_put_text(out, magic);
    put_string(out, "0.6", strlen("0.6"));
    buffer_put_u8(out, 0); /* little-endian */
    buffer_put_u8(out, sizeof(uint64_t));
    buffer_put_u32(out, 4096);
    /* perf takes the size of a long from `commit`. */
    put_named_file(out, "header_page",
                   "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                   "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
                   "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                   "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n");
    put_named_file(out, "header_event", "");
    buffer_put_u32(out, 0); /* ftrace's own events */
    buffer_put_u32(out, count);
    for (size_t i = 0; i < count; i++) {
        put_string(out, formats[i].name, strcspn(formats[i].name, ":"));
        buffer_put_u32(out, 1);
        put_renumbered(out, formats[i].text, i + 1);
    }
    buffer_put_u32(out, 0); /* kallsyms */
    buffer_put_u32(out, 0); /* printk formats */
    buffer_put_u64(out, 0); /* names of tasks */
}
