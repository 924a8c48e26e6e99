#include "symbols/kallsyms.h"

#include "base/address_order.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/text.h"
#include "symbols/line_fields.h"
#include "symbols/symbol_index.h"

#define READ_SIZE (64 << 10)
#define MAX_NAMES_SIZE (256 << 20)
/* The list has no sizes, and what follows a module's last function may be far away. */
#define MAX_FUNCTION_SIZE (256 << 10)
#define NOT_CODE UINT32_MAX
#define MAX_ALIASES 256

struct kernel_symbol {
    uint64_t address;
    uint32_t name;        /* an offset in `names`, or NOT_CODE */
    uint32_t module : 31; /* its id plus 1, or 0 */
    uint32_t is_weak : 1;
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && !memcmp(text, word, length);
}

static bool is_generated(const struct kallsyms *list, const struct kernel_symbol *symbol)
{
    const char *module = symbol->module ? intern_text(&list->modules, symbol->module - 1) : "";
    return !strcmp(module, "bpf") || starts_with(module, "__builtin__");
}

/* "ffffffffc0a01000 t ext4_read [ext4]" */
static struct usp_error *parse_line(struct kallsyms *list, const char *text, const char *end)
{
    struct kernel_symbol symbol = {.name = NOT_CODE};
    trim_line(&text, &end);
    if (!take_hex(&text, end, &symbol.address) || !take_blanks(&text, end) || text == end)
        return NULL;
    char type = *text++ | 0x20;
    if (!take_blanks(&text, end))
        return NULL;
    const char *name = text;
    while (text < end && *text != '\t' && *text != ' ')
        text++;
    size_t length = text - name;
    bool is_code = type == 't' || type == 'w';
    if (is_word(name, length, "_text") || (!list->text && is_word(name, length, "_stext"))) {
        list->text = symbol.address;
        list->is_hidden = !symbol.address;
    }
    /* The padding before each function has a symbol of its own. */
    if (!symbol.address || type == 'a' || (length > 6 && !memcmp(name, "__pfx_", 6)))
        return NULL;
    take_blanks(&text, end);
    if (end - text > 2 && *text == '[') {
        uint32_t id = intern(&list->modules, text + 1, end - text - 2);
        TRY_ALLOC(id != INTERN_NONE);
        symbol.module = id + 1;
    }
    if (list->takes_only_generated && !is_generated(list, &symbol))
        return NULL;
    if (is_code) {
        symbol.name = list->names.size;
        symbol.is_weak = type == 'w';
        buffer_put(&list->names, name, length);
        buffer_put_u8(&list->names, 0);
    }
    TRY_ALLOC(!list->names.failed && vector_push(&list->symbols, symbol));
    return NULL;
}

struct usp_error *kallsyms_parse(struct kallsyms *list, struct bytes text, size_t *used)
{
    const char *line = (const char *)text.data, *limit = line + text.size;
    for (const char *end; (end = memchr(line, '\n', limit - line)); line = end + 1)
        TRY(parse_line(list, line, end));
    *used = line - (const char *)text.data;
    return NULL;
}

struct usp_error *kallsyms_sort(struct kallsyms *list)
{
    TRY_ALLOC(sort_by_address(&list->symbols));
    return NULL;
}

struct usp_error *kallsyms_read(struct kallsyms *list, int fd, const char *name,
                                const atomic_bool *stop)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    /* Hidden addresses show in the first lines, and then the rest is not worth its time. */
    for (size_t got = READ_SIZE, used; got == READ_SIZE && !list->is_hidden && !*stop;) {
        uint8_t *room = buffer_reserve(&text, READ_SIZE + 1);
        TRY_ALLOC(room);
        TRY(read_full(fd, room, READ_SIZE, &got, name));
        text.size += got;
        if (got < READ_SIZE)
            buffer_put_u8(&text, '\n');
        TRY(kallsyms_parse(list, buffer_bytes(&text), &used));
        buffer_consume(&text, used);
        if (text.size > READ_SIZE ||
            list->names.size + list->symbols.count * sizeof(struct kernel_symbol) > MAX_NAMES_SIZE)
            return error_new(USP_ERROR_FORMAT, "%s is not a copy of /proc/kallsyms", name);
    }
    return kallsyms_sort(list);
}

void kallsyms_save(const struct kallsyms *list, struct buffer *out)
{
    buffer_put_u64(out, list->text);
    buffer_put_u32(out, list->symbols.count);
    buffer_put_u32(out, list->names.size);
    vector_each(symbol, &list->symbols) {
        struct kernel_symbol copy = *symbol;
        copy.name = is_generated(list, symbol) ? NOT_CODE : symbol->name;
        buffer_put(out, &copy, sizeof(copy));
    }
    buffer_put(out, list->names.data, list->names.size);
    vector_each(module, &list->modules.keys)
        buffer_put(out, module->data, module->size + 1);
}

struct usp_error *kallsyms_load(struct kallsyms *list, struct bytes saved)
{
    struct cursor in = cursor_over(saved.data, saved.size);
    uint64_t text = cursor_u64(&in), count = cursor_u32(&in), names_size = cursor_u32(&in);
    const uint8_t *symbols = cursor_take(&in, count * sizeof(struct kernel_symbol));
    const uint8_t *names = cursor_take(&in, names_size);
    if (in.failed || !count)
        return NULL;
    while (cursor_left(&in))
        TRY_ALLOC(intern_string(&list->modules, cursor_string(&in)) != INTERN_NONE);
    buffer_put(&list->names, names, names_size);
    TRY_ALLOC(!list->names.failed && vector_reserve(&list->symbols, count));
    memcpy(list->symbols.items, symbols, count * sizeof(struct kernel_symbol));
    list->symbols.count = count;
    list->text = text;
    return NULL;
}

void kallsyms_free(struct kallsyms *list)
{
    vector_free(&list->symbols);
    buffer_free(&list->names);
    intern_free(&list->modules);
    *list = (struct kallsyms){0};
}

static bool marks_an_end(const char *name)
{
    return name[0] == '_' &&
           (!strcmp(name, "_etext") || !strcmp(name, "_einittext") || ends_with(name, "_text_end"));
}

static bool marks_a_start(const char *name)
{
    return name[0] == '_' && (!strcmp(name, "_text") || !strcmp(name, "_stext") ||
                              !strcmp(name, "_sinittext") || ends_with(name, "_text_start"));
}

bool kallsyms_find(const struct kallsyms *list, uint64_t address, struct function_symbol *function)
{
    const struct kernel_symbol *items = list->symbols.items, *best = NULL;
    size_t after = count_up_to(&list->symbols, address);
    uint64_t best_rank = UINT64_MAX;
    for (size_t i = after;
         i-- && items[i].address == items[after - 1].address && after - i <= MAX_ALIASES;) {
        if (items[i].name == NOT_CODE)
            continue;
        const char *name = (const char *)list->names.data + items[i].name;
        uint64_t rank = (uint64_t)marks_a_start(name) << 49 | (uint64_t)items[i].is_weak << 48 |
                        name_obscurity(name);
        if (rank < best_rank && !marks_an_end(name)) {
            best_rank = rank;
            best = &items[i];
        }
    }
    if (!best)
        return false;
    uint64_t gap =
        (after < list->symbols.count ? items[after].address : UINT64_MAX) - best->address;
    function->start = best->address;
    function->size = MIN(gap, MAX_FUNCTION_SIZE);
    function->name = (const char *)list->names.data + best->name;
    function->module = best->module ? intern_text(&list->modules, best->module - 1) : NULL;
    return address - function->start < function->size;
}
