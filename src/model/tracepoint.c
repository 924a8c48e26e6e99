#include "model/tracepoint.h"

#include <ctype.h>

#include "base/text.h"

/* The kernel's own limit on a record is below this. */
#define MAX_RECORD_SIZE 65536

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool number_after(const char *line, const char *label, uint64_t *number)
{
    const char *found = strstr(line, label);
    if (!found)
        return false;
    char *end;
    *number = strtoull(found + strlen(label), &end, 10);
    return end != found + strlen(label);
}

/* Such as "pid_t pid", "char comm[16]" or "__data_loc char[] name". Cuts the name off. */
static bool parse_declaration(char *declaration, struct trace_field *field)
{
    char *end = declaration + strlen(declaration);
    if (ends_with(declaration, "]") && strchr(declaration, '[')) {
        end = strchr(declaration, '[');
        field->layout = TRACE_FIELD_ARRAY;
        char *after;
        uint64_t count = strtoull(end + 1, &after, 10);
        field->element_count = !strcmp(after, "]") && count <= field->size ? count : 0;
    }
    char *name = end;
    while (name > declaration && is_name_character(name[-1]))
        name--;
    if (name == end || name == declaration || end - name >= (ptrdiff_t)sizeof(field->name))
        return false;
    memcpy(field->name, name, end - name);
    *name = '\0';
    if (starts_with(declaration, "__data_loc "))
        field->layout = TRACE_FIELD_DATA_LOC;
    else if (starts_with(declaration, "__rel_loc "))
        field->layout = TRACE_FIELD_REL_LOC;
    else if (strchr(declaration, '[') || !field->size)
        field->layout = TRACE_FIELD_ARRAY;
    field->is_text = field->layout != TRACE_FIELD_SCALAR && !strpbrk(declaration, "*") &&
                     !strstr(declaration, "unsigned") &&
                     (strstr(declaration, "char ") || strstr(declaration, "char["));
    return true;
}

static struct usp_error *add_field(struct tracepoint *tracepoint, char *line)
{
    char *rest = strchr(line, ';');
    uint64_t offset, size, is_signed = 0;
    if (!rest || !number_after(rest, "offset:", &offset) || !number_after(rest, "size:", &size) ||
        offset > MAX_RECORD_SIZE || size > MAX_RECORD_SIZE)
        return error_new(USP_ERROR_FORMAT, "the field '%s' has no usable offset and size", line);
    number_after(rest, "signed:", &is_signed);
    *rest = '\0';
    struct trace_field field = {.offset = offset, .size = size, .is_signed = is_signed};
    /* A declaration that is not understood costs only the use of that field. */
    if (parse_declaration(line, &field))
        TRY_ALLOC(vector_push(&tracepoint->fields, field));
    return NULL;
}

struct usp_error *tracepoint_parse_format(struct tracepoint *tracepoint, const char *text)
{
    AUTO_FREE char *lines = strdup(text);
    TRY_ALLOC(lines && (tracepoint->format = strdup(text)));
    bool has_id = false;
    char *rest = lines;
    for (char *line; (line = strsep(&rest, "\n")) && !starts_with(line, "print fmt:");) {
        line += strspn(line, " \t");
        if (starts_with(line, "ID:"))
            has_id = number_after(line, "ID:", &tracepoint->id);
        else if (starts_with(line, "field:"))
            TRY(add_field(tracepoint, line + strlen("field:")));
    }
    return has_id ? NULL : error_new(USP_ERROR_FORMAT, "the tracepoint's format has no ID");
}

const struct trace_field *tracepoint_field(const struct tracepoint *tracepoint, const char *name)
{
    vector_each(field, &tracepoint->fields)
        if (!strcmp(field->name, name))
            return field;
    return NULL;
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    free(tracepoint->system);
    free(tracepoint->name);
    free(tracepoint->format);
    vector_free(&tracepoint->fields);
    *tracepoint = (struct tracepoint){0};
}

struct cursor trace_field_contents(const struct trace_field *field, struct bytes record)
{
    struct cursor cursor = cursor_over(record.data, record.size);
    cursor_seek(&cursor, field->offset);
    if (field->layout != TRACE_FIELD_DATA_LOC && field->layout != TRACE_FIELD_REL_LOC)
        return cursor_slice(&cursor, field->size ? field->size : cursor_left(&cursor));
    uint32_t location = cursor_u32(&cursor);
    size_t base = field->layout == TRACE_FIELD_REL_LOC ? cursor.position : 0;
    cursor_seek(&cursor, base + (location & 0xffff));
    return cursor_slice(&cursor, location >> 16);
}

void tracepoint_fit_fields(const struct tracepoint *tracepoint, uint8_t *record, size_t size)
{
    static const char ellipsis[] = "...";
    vector_each(field, &tracepoint->fields) {
        uint32_t location;
        size_t after = (size_t)field->offset + sizeof(location);
        if ((field->layout != TRACE_FIELD_DATA_LOC && field->layout != TRACE_FIELD_REL_LOC) ||
            after > size)
            continue;
        memcpy(&location, record + field->offset, sizeof(location));
        size_t base = field->layout == TRACE_FIELD_REL_LOC ? after : 0;
        size_t start = MIN(base + (location & 0xffff), size);
        if (location >> 16 <= size - start && start < size)
            continue;
        location = (size - start) << 16 | (start - base);
        memcpy(record + field->offset, &location, sizeof(location));
        if (field->is_text && size - start >= sizeof(ellipsis))
            memcpy(record + size - sizeof(ellipsis), ellipsis, sizeof(ellipsis));
    }
}

uint64_t trace_field_widen(uint64_t value, const struct trace_field *field)
{
    unsigned unused = 64 - 8 * field->size;
    value <<= unused;
    return field->is_signed ? (uint64_t)((int64_t)value >> unused) : value >> unused;
}

bool trace_field_is_number(const struct trace_field *field)
{
    return field->layout == TRACE_FIELD_SCALAR && field->size && field->size <= sizeof(uint64_t);
}

uint64_t trace_field_number(const struct trace_field *field, struct cursor contents)
{
    uint64_t value = 0;
    memcpy(&value, contents.data, MIN(contents.size, sizeof(value)));
    return trace_field_widen(value, field);
}
