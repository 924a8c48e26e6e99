#include "events/trace_filter.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/cursor.h"
#include "base/text.h"

#define MAX_NESTING 64
/* A field's text is compared up to here, which is PATH_MAX. */
#define MAX_TEXT_SIZE 4096

/* The comparisons are in the order of `operator_names`. */
enum operation {
    EQUAL,
    UNEQUAL,
    AT_MOST,
    AT_LEAST,
    BELOW,
    ABOVE,
    SHARES_BITS,
    FITS_PATTERN,
    ALL_OF,
    ANY_OF,
};

static const char *const operator_names[] = {"==", "!=", "<=", ">=", "<", ">", "&", "~"};

/* The nodes are in prefix order, so a node's operands follow it. */
struct node {
    enum operation operation;
    bool is_negated;
    size_t end; /* the index after its last descendant */
    struct trace_field field;
    bool is_cpu;
    uint64_t number;
    char *text;
};

struct trace_filter {
    VECTOR(struct node) nodes;
};

struct compiler {
    const struct tracepoint *tracepoint;
    struct trace_filter *filter;
    const char *at;
    unsigned depth;
};

static void skip_spaces(struct compiler *compiler)
{
    while (isspace((unsigned char)*compiler->at))
        compiler->at++;
}

static bool take(struct compiler *compiler, const char *token)
{
    skip_spaces(compiler);
    bool is_next = starts_with(compiler->at, token);
    compiler->at += is_next ? strlen(token) : 0;
    return is_next;
}

static struct usp_error *expected(const struct compiler *compiler, const char *what)
{
    if (!*compiler->at)
        return error_new(USP_ERROR_USAGE, "expected %s at the end", what);
    return error_new(USP_ERROR_USAGE, "expected %s at '%s'", what, compiler->at);
}

static struct usp_error *refuse_field(const struct tracepoint *tracepoint, const char *name)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    vector_each(field, &tracepoint->fields)
        if (!starts_with(field->name, "common_"))
            buffer_printf(&names, "%s, ", field->name);
    return error_new(USP_ERROR_USAGE, "the event has no field '%s'; use %scommon_pid or CPU", name,
                     buffer_text(&names));
}

static struct usp_error *take_field(struct compiler *compiler, struct node *node)
{
    size_t length = 0;
    while (isalnum((unsigned char)compiler->at[length]) || compiler->at[length] == '_')
        length++;
    if (!length)
        return expected(compiler, "a field");
    AUTO_FREE char *name = strndup(compiler->at, length);
    TRY_ALLOC(name);
    compiler->at += length;
    const struct trace_field *field = tracepoint_field(compiler->tracepoint, name);
    node->is_cpu = !field && (!strcasecmp(name, "cpu") || !strcmp(name, "common_cpu"));
    if (!field && !node->is_cpu)
        return refuse_field(compiler->tracepoint, name);
    node->field = field ? *field : (struct trace_field){"CPU", .size = sizeof(uint32_t)};
    bool is_number = node->field.layout == TRACE_FIELD_SCALAR && node->field.size <= 8;
    if (!is_number && !node->field.is_text)
        return error_new(USP_ERROR_USAGE, "%s is neither a number nor text", name);
    return NULL;
}

static struct usp_error *take_text(struct compiler *compiler, struct node *node)
{
    if (node->operation != EQUAL && node->operation != UNEQUAL && node->operation != FITS_PATTERN)
        return error_new(USP_ERROR_USAGE, "%s is text; use ==, != or ~", node->field.name);
    bool is_quoted = *compiler->at == '"' || *compiler->at == '\'';
    const char *start = compiler->at + is_quoted;
    const char *end = is_quoted ? strchr(start, *compiler->at) : start + strcspn(start, " \t)&|");
    if (!end || (!is_quoted && end == start))
        return expected(compiler, "text between quotes");
    compiler->at = end + is_quoted;
    if (node->operation == FITS_PATTERN && *start == '!') {
        node->is_negated = true;
        start++;
    }
    TRY_ALLOC(node->text = strndup(start, end - start));
    return NULL;
}

static struct usp_error *take_number(struct compiler *compiler, struct node *node)
{
    const char *start = compiler->at;
    if (node->operation == FITS_PATTERN || *start == '"' || *start == '\'')
        return error_new(USP_ERROR_USAGE,
                         "%s is a number or a pointer; compare it with a number, using ==, !=, "
                         "<, <=, >, >= or &",
                         node->field.name);
    char *end;
    errno = 0;
    bool is_negative = *start == '-';
    uint64_t number = is_negative ? (uint64_t)strtoll(start, &end, 0) : strtoull(start, &end, 0);
    if (end == start || errno || isalnum((unsigned char)*end))
        return expected(compiler, "a number");
    unsigned bits = 8 * node->field.size;
    if (bits < 64 && (is_negative ? (int64_t)number < -(1LL << (bits - 1)) : number >> bits != 0))
        return error_new(USP_ERROR_USAGE, "%.*s does not fit in the %u bits of %s",
                         (int)(end - start), start, bits, node->field.name);
    node->number = trace_field_widen(number, &node->field);
    compiler->at = end;
    return NULL;
}

static struct usp_error *compile_comparison(struct compiler *compiler)
{
    struct trace_filter *filter = compiler->filter;
    TRY_ALLOC(vector_resize(&filter->nodes, filter->nodes.count + 1));
    struct node *node = vector_last(&filter->nodes);
    node->end = filter->nodes.count;
    TRY(take_field(compiler, node));
    while (node->operation < ALL_OF && !take(compiler, operator_names[node->operation]))
        node->operation++;
    if (node->operation == ALL_OF)
        return expected(compiler, "==, !=, <, <=, >, >=, & or ~");
    skip_spaces(compiler);
    return node->field.is_text ? take_text(compiler, node) : take_number(compiler, node);
}

static struct usp_error *compile_chain(struct compiler *compiler, enum operation operation);

static struct usp_error *compile_operand(struct compiler *compiler)
{
    bool is_negated = false;
    while (take(compiler, "!"))
        is_negated = !is_negated;
    size_t index = compiler->filter->nodes.count;
    if (take(compiler, "(")) {
        if (++compiler->depth > MAX_NESTING)
            return error_new(USP_ERROR_LIMIT, "brackets nest more than %d deep", MAX_NESTING);
        TRY(compile_chain(compiler, ANY_OF));
        if (!take(compiler, ")"))
            return expected(compiler, "a closing bracket");
        compiler->depth--;
    } else {
        TRY(compile_comparison(compiler));
    }
    compiler->filter->nodes.items[index].is_negated ^= is_negated;
    return NULL;
}

/* Operands joined by &&, or such chains joined by ||. */
static struct usp_error *compile_chain(struct compiler *compiler, enum operation operation)
{
    struct trace_filter *filter = compiler->filter;
    size_t index = filter->nodes.count;
    TRY_ALLOC(vector_push(&filter->nodes, (struct node){operation}));
    do
        TRY(operation == ANY_OF ? compile_chain(compiler, ALL_OF) : compile_operand(compiler));
    while (take(compiler, operation == ANY_OF ? "||" : "&&"));
    filter->nodes.items[index].end = filter->nodes.count;
    return NULL;
}

struct usp_error *trace_filter_compile(const struct tracepoint *tracepoint, const char *text,
                                       struct trace_filter **filter)
{
    AUTO(trace_filter) *made = calloc(1, sizeof(*made));
    TRY_ALLOC(made);
    struct compiler compiler = {tracepoint, made, text};
    struct usp_error *error = compile_chain(&compiler, ANY_OF);
    if (!error && *compiler.at)
        error = expected(&compiler, "&& or ||");
    if (error)
        return error_wrap(error, "filter '%s'", text);
    *filter = TAKE(made);
    return NULL;
}

void trace_filter_free(struct trace_filter *filter)
{
    vector_each(node, &filter->nodes)
        free(node->text);
    vector_free(&filter->nodes);
    free(filter);
}

static bool text_matches(const struct node *node, struct cursor contents)
{
    char text[MAX_TEXT_SIZE + 1];
    size_t length = strnlen((const char *)contents.data, MIN(contents.size, MAX_TEXT_SIZE));
    memcpy(text, contents.data, length);
    text[length] = '\0';
    if (node->operation == FITS_PATTERN)
        return fnmatch(node->text, text, 0) == 0;
    return !strcmp(text, node->text) == (node->operation == EQUAL);
}

static bool number_matches(const struct node *node, uint64_t value)
{
    int order = node->field.is_signed ? COMPARE((int64_t)value, (int64_t)node->number)
                                      : COMPARE(value, node->number);
    const bool results[] = {
        [EQUAL] = order == 0,
        [UNEQUAL] = order != 0,
        [AT_MOST] = order <= 0,
        [AT_LEAST] = order >= 0,
        [BELOW] = order<0, [ABOVE] = order> 0,
        [SHARES_BITS] = (value & node->number) != 0,
    };
    return results[node->operation];
}

static bool comparison_holds(const struct node *node, const struct trace_hit *hit)
{
    if (node->is_cpu)
        return number_matches(node, hit->cpu);
    struct cursor contents = trace_field_contents(&node->field, hit->record);
    if (contents.failed)
        return false;
    if (node->field.is_text)
        return text_matches(node, contents);
    uint64_t value = 0;
    memcpy(&value, contents.data, contents.size);
    return number_matches(node, trace_field_widen(value, &node->field));
}

static bool node_holds(const struct node *nodes, size_t index, const struct trace_hit *hit)
{
    const struct node *node = &nodes[index];
    if (node->operation < ALL_OF)
        return comparison_holds(node, hit) != node->is_negated;
    bool undecided = node->operation == ALL_OF, result = undecided;
    for (size_t i = index + 1; i < node->end && result == undecided; i = nodes[i].end)
        result = node_holds(nodes, i, hit);
    return result != node->is_negated;
}

bool trace_filter_matches(const struct trace_filter *filter, const struct trace_hit *hit)
{
    return node_holds(filter->nodes.items, 0, hit);
}
