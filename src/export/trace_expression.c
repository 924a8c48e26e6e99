#include "export/trace_expression.h"

#include <ctype.h>

#include "base/text.h"

#define MAX_HEIGHT 200
#define MAX_FORMAT_SIZE (64 << 10)
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct parser {
    const char *at;
    const struct tracepoint *tracepoint;
    struct arena *arena;
    unsigned depth;
};

struct name {
    char text[64];
};

static struct trace_node *parse_expression(struct parser *parser);
static struct trace_node *parse_unary(struct parser *parser);

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\n");
    return *parser->at;
}

static bool take(struct parser *parser, const char *token)
{
    if (!peek(parser) || !starts_with(parser->at, token))
        return false;
    parser->at += strlen(token);
    return true;
}

static struct name take_name(struct parser *parser)
{
    struct name name = {0};
    size_t length = isdigit((unsigned char)peek(parser)) ? 0 : strspn(parser->at, NAME_LETTERS);
    memcpy(name.text, parser->at, MIN(length, sizeof(name.text) - 1));
    parser->at += length;
    return name;
}

/* NULL if one of its first `needed` operands is. */
static struct trace_node *make(struct parser *parser, unsigned needed, struct trace_node node)
{
    for (unsigned i = 0; i < needed; i++) {
        if (!node.operands[i])
            return NULL;
        node.height = MAX(node.height, node.operands[i]->height + 1);
    }
    return node.height > MAX_HEIGHT ? NULL : arena_copy(parser->arena, &node, sizeof(node));
}

static char take_character(struct parser *parser)
{
    char letter = *parser->at++;
    if (letter != '\\' || !*parser->at)
        return letter;
    letter = *parser->at++;
    return (char)(letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == '0' ? '\0' : letter);
}

static struct trace_node *parse_string(struct parser *parser)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    while (take(parser, "\"")) {
        while (*parser->at && *parser->at != '"')
            buffer_put_u8(&text, take_character(parser));
        if (!take(parser, "\""))
            return NULL;
    }
    buffer_put_u8(&text, 0);
    const char *kept = text.failed ? NULL : arena_copy(parser->arena, text.data, text.size);
    return kept ? make(parser, 0, (struct trace_node){NODE_STRING, .text = kept}) : NULL;
}

static struct trace_node *parse_number(struct parser *parser)
{
    struct trace_node node = {NODE_NUMBER, .is_signed = true};
    if (take(parser, "'")) {
        node.number = *parser->at ? (uint8_t)take_character(parser) : 0;
        return take(parser, "'") ? make(parser, 0, node) : NULL;
    }
    char *end;
    node.number = strtoull(parser->at, &end, 0);
    for (parser->at = end; *parser->at && strchr("uUlL", *parser->at); parser->at++)
        node.is_signed &= tolower(*parser->at) != 'u';
    return make(parser, 0, node);
}

static struct trace_node *parse_field(struct parser *parser, enum trace_node_kind kind)
{
    const struct trace_field *field = tracepoint_field(parser->tracepoint, take_name(parser).text);
    return field ? make(parser, 0, (struct trace_node){kind, .field = field}) : NULL;
}

static struct trace_node *parse_argument(struct parser *parser)
{
    if (!take(parser, "{"))
        return parse_expression(parser);
    struct trace_node pair = {NODE_PAIR};
    if (take(parser, "}"))
        return make(parser, 0, pair);
    pair.operands[0] = parse_expression(parser);
    pair.operands[1] = take(parser, ",") ? parse_expression(parser) : NULL;
    return take(parser, "}") ? make(parser, 2, pair) : NULL;
}

/* The first of the list is as high as the highest. */
static struct trace_node *parse_list(struct parser *parser)
{
    struct trace_node *first = parse_argument(parser);
    for (struct trace_node *last = first; last && take(parser, ","); last = last->next) {
        if (!(last->next = parse_argument(parser)))
            return NULL;
        first->height = MAX(first->height, last->next->height);
    }
    return first;
}

static struct trace_node *parse_name(struct parser *parser, const char *name)
{
    static const struct {
        const char *name;
        enum trace_node_kind kind;
    } helpers[] = {
        {"__get_str", NODE_FIELD},
        {"__get_rel_str", NODE_FIELD},
        {"__get_dynamic_array", NODE_FIELD},
        {"__get_rel_dynamic_array", NODE_FIELD},
        {"__get_dynamic_array_len", NODE_LENGTH},
        {"__get_rel_dynamic_array_len", NODE_LENGTH},
        {"__builtin_expect", NODE_EXPECT},
        {"__print_flags", NODE_FLAGS},
        {"__print_flags_u64", NODE_FLAGS},
        {"__print_symbolic", NODE_SYMBOL},
        {"__print_symbolic_u64", NODE_SYMBOL},
        {"__print_hex", NODE_HEX},
        {"__print_hex_str", NODE_HEX_STRING},
    };
    if (*name && peek(parser) != '(')
        return make(parser, 0, (struct trace_node){NODE_UNKNOWN});
    for (size_t i = 0; i < ARRAY_SIZE(helpers); i++) {
        enum trace_node_kind kind = helpers[i].kind;
        if (strcmp(name, helpers[i].name) != 0 || !take(parser, "("))
            continue;
        struct trace_node *node =
            kind == NODE_FIELD || kind == NODE_LENGTH
                ? parse_field(parser, kind)
                : make(parser, 1, (struct trace_node){kind, {parse_list(parser)}});
        return take(parser, ")") ? node : NULL;
    }
    return NULL;
}

static struct trace_node *parse_primary(struct parser *parser)
{
    char first = peek(parser);
    if (first == '"')
        return parse_string(parser);
    if (first == '\'' || isdigit((unsigned char)first))
        return parse_number(parser);
    if (take(parser, "REC->") || take(parser, "(REC)->"))
        return parse_field(parser, NODE_FIELD);
    if (!take(parser, "("))
        return parse_name(parser, take_name(parser).text);
    struct trace_node *inner = parse_expression(parser);
    return take(parser, ")") ? inner : NULL;
}

/* Whether this word makes a type. One of unknown size, such as gfp_t, changes no value. */
static bool apply_type_word(struct trace_node *cast, const char *word)
{
    static const struct {
        const char *name;
        unsigned size;
    } types[] = {{"char", 1}, {"short", 2}, {"long", 8}, {"u8", 1},  {"u16", 2}, {"u32", 4},
                 {"u64", 8},  {"s8", 1},    {"s16", 2},  {"s32", 4}, {"s64", 8}};
    word += strspn(word, "_");
    cast->is_signed &= *word != 'u';
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (!strcmp(word, types[i].name)) {
            cast->size = types[i].size;
            return true;
        }
    }
    bool is_int = !strcmp(word, "int") || !strcmp(word, "unsigned") || !strcmp(word, "signed");
    if (is_int && !cast->size)
        cast->size = sizeof(int32_t);
    return is_int || ends_with(word, "_t");
}

/* Takes "(TYPE)", or nothing. */
static bool take_cast(struct parser *parser, struct trace_node *cast)
{
    struct parser trial = *parser;
    bool is_type = false;
    *cast = (struct trace_node){NODE_CAST, .is_signed = true};
    if (!take(&trial, "("))
        return false;
    for (struct name word; word = take_name(&trial), *word.text;)
        is_type |= apply_type_word(cast, word.text);
    for (; take(&trial, "*"); is_type = true)
        cast->size = 0;
    if (!is_type || !take(&trial, ")"))
        return false;
    *parser = trial;
    return true;
}

static struct trace_node *parse_operand(struct parser *parser)
{
    static const char *const operators[] = {"-", "+", "!", "~"};
    for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
        if (take(parser, operators[i]))
            return make(
                parser, 1,
                (struct trace_node){NODE_UNARY, {parse_unary(parser)}, .text = operators[i]});
    struct trace_node cast;
    if (take_cast(parser, &cast)) {
        cast.operands[0] = parse_unary(parser);
        return make(parser, 1, cast);
    }
    struct trace_node *node = parse_primary(parser);
    if (!node || !take(parser, "["))
        return node;
    node = make(parser, 2, (struct trace_node){NODE_ELEMENT, {node, parse_expression(parser)}});
    return take(parser, "]") ? node : NULL;
}

static struct trace_node *descend(struct parser *parser, struct trace_node *parse(struct parser *))
{
    if (parser->depth > MAX_HEIGHT)
        return NULL;
    parser->depth++;
    struct trace_node *node = parse(parser);
    parser->depth--;
    return node;
}

static struct trace_node *parse_unary(struct parser *parser)
{
    return descend(parser, parse_operand);
}

static struct trace_node *parse_binary(struct parser *parser, unsigned least_rank)
{
    /* Longer ones come before their prefixes. */
    static const struct {
        const char *text;
        unsigned rank;
    } operators[] = {{"||", 1}, {"&&", 2}, {"==", 6}, {"!=", 6}, {"<=", 7}, {">=", 7},
                     {"<<", 8}, {">>", 8}, {"|", 3},  {"^", 4},  {"&", 5},  {"<", 7},
                     {">", 7},  {"+", 9},  {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};
    struct trace_node *left = parse_unary(parser);
    while (left && peek(parser)) {
        size_t i = 0;
        while (i < ARRAY_SIZE(operators) && !starts_with(parser->at, operators[i].text))
            i++;
        if (i == ARRAY_SIZE(operators) || operators[i].rank < least_rank)
            break;
        parser->at += strlen(operators[i].text);
        struct trace_node *right = parse_binary(parser, operators[i].rank + 1);
        left = make(parser, 2,
                    (struct trace_node){NODE_BINARY, {left, right}, .text = operators[i].text});
    }
    return left;
}

static struct trace_node *parse_choice(struct parser *parser)
{
    struct trace_node choice = {NODE_CHOICE, {parse_binary(parser, 0)}};
    if (!choice.operands[0] || !take(parser, "?"))
        return choice.operands[0];
    choice.operands[1] = parse_expression(parser);
    choice.operands[2] = take(parser, ":") ? parse_expression(parser) : NULL;
    return make(parser, 3, choice);
}

static struct trace_node *parse_expression(struct parser *parser)
{
    return descend(parser, parse_choice);
}

const struct trace_node *trace_expressions_parse(const struct tracepoint *tracepoint,
                                                 struct arena *arena)
{
    static const char label[] = "\nprint fmt:";
    const char *start = strstr(tracepoint->format, label);
    if (!start || strlen(start) > MAX_FORMAT_SIZE)
        return NULL;
    struct parser parser = {start + strlen(label), tracepoint, arena};
    const struct trace_node *list = parse_list(&parser);
    return list && list->kind == NODE_STRING && !peek(&parser) ? list : NULL;
}
