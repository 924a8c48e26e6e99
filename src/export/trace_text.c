#include "export/trace_text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>

#define MAX_TEXT_SIZE (256 << 10)
#define MAX_WIDTH 1024
#define MAC_ADDRESS_SIZE 6

struct printing {
    struct bytes record;
    struct buffer *out;
    const struct trace_node *argument; /* the next */
    bool failed;
};

struct number {
    uint64_t bits;
    bool is_signed;
};

struct conversion {
    bool is_left, has_zeros, is_alternate, has_plus, has_space;
    int width, precision; /* negative if there is none */
    unsigned size;
};

static struct number number_of(struct printing *printing, const struct trace_node *node);

static struct number fail(struct printing *printing)
{
    printing->failed = true;
    return (struct number){0};
}

static struct number narrowed(uint64_t bits, unsigned size, bool is_signed)
{
    struct trace_field type = {.size = size, .is_signed = is_signed};
    /* C computes with anything smaller as an int. */
    return (struct number){trace_field_widen(bits, &type), is_signed || size < sizeof(int32_t)};
}

static struct cursor contents_of(struct printing *printing, const struct trace_node *node)
{
    while (node && node->kind == NODE_CAST)
        node = node->operands[0];
    struct cursor contents = {.failed = true};
    if (node && node->field)
        contents = trace_field_contents(node->field, printing->record);
    printing->failed |= contents.failed;
    return contents.failed ? (struct cursor){0} : contents;
}

static struct number element_of(struct printing *printing, const struct trace_node *node)
{
    const struct trace_field *array = node->operands[0]->field;
    struct cursor contents = contents_of(printing, node->operands[0]);
    uint64_t index = number_of(printing, node->operands[1]).bits, bits = 0;
    unsigned size = array && array->element_count ? array->size / array->element_count : 0;
    if (!size || size > sizeof(bits) || index >= contents.size / size)
        return fail(printing);
    memcpy(&bits, contents.data + index * size, size);
    return narrowed(bits, size, array->is_signed);
}

static struct number compare(const char *sign, struct number a, struct number b)
{
    int order = a.is_signed && b.is_signed ? COMPARE((int64_t)a.bits, (int64_t)b.bits)
                                           : COMPARE(a.bits, b.bits);
    bool holds = *sign == '!' ? order != 0
                              : strchr(sign, order < 0 ? '<'
                                             : order   ? '>'
                                                       : '=') != NULL;
    return (struct number){holds, true};
}

static struct number divide(struct printing *printing, char sign, struct number a, struct number b)
{
    int64_t x = (int64_t)a.bits, y = (int64_t)b.bits;
    if (!y || (x == INT64_MIN && y == -1))
        return fail(printing);
    if (a.is_signed && b.is_signed)
        return (struct number){sign == '/' ? x / y : x % y, true};
    return (struct number){sign == '/' ? a.bits / b.bits : a.bits % b.bits};
}

static struct number calculate(struct printing *printing, const struct trace_node *node)
{
    const char *sign = node->text;
    bool is_doubled = sign[0] == sign[1];
    struct number a = number_of(printing, node->operands[0]);
    if (is_doubled && strchr("&|", *sign)) {
        bool is_decided = (a.bits != 0) == (*sign == '|');
        return (struct number){(is_decided ? a : number_of(printing, node->operands[1])).bits != 0,
                               true};
    }
    struct number b = number_of(printing, node->operands[1]);
    if (is_doubled && strchr("<>", *sign)) {
        if (b.bits >= 64)
            return fail(printing);
        a.bits = *sign == '<'  ? a.bits << b.bits
                 : a.is_signed ? (uint64_t)((int64_t)a.bits >> b.bits)
                               : a.bits >> b.bits;
        return a;
    }
    bool is_signed = a.is_signed && b.is_signed;
    switch (*sign) {
    case '|':
        return (struct number){a.bits | b.bits, is_signed};
    case '^':
        return (struct number){a.bits ^ b.bits, is_signed};
    case '&':
        return (struct number){a.bits & b.bits, is_signed};
    case '+':
        return (struct number){a.bits + b.bits, is_signed};
    case '-':
        return (struct number){a.bits - b.bits, is_signed};
    case '*':
        return (struct number){a.bits * b.bits, is_signed};
    case '/':
    case '%':
        return divide(printing, *sign, a, b);
    default:
        return compare(sign, a, b);
    }
}

static const struct trace_node *chosen(struct printing *printing, const struct trace_node *node)
{
    while (node && node->kind == NODE_CHOICE)
        node = node->operands[number_of(printing, node->operands[0]).bits ? 1 : 2];
    return node;
}

static struct number number_of(struct printing *printing, const struct trace_node *node)
{
    if (!(node = chosen(printing, node)))
        return fail(printing);
    struct number value;
    switch (node->kind) {
    case NODE_NUMBER:
        return (struct number){node->number, node->is_signed};
    case NODE_FIELD: {
        struct cursor contents = contents_of(printing, node);
        if (!contents.size || !trace_field_is_number(node->field))
            return fail(printing);
        return narrowed(trace_field_number(node->field, contents), node->field->size,
                        node->field->is_signed);
    }
    case NODE_LENGTH:
        return (struct number){contents_of(printing, node).size};
    case NODE_ELEMENT:
        return element_of(printing, node);
    case NODE_CAST:
        value = number_of(printing, node->operands[0]);
        return node->size ? narrowed(value.bits, node->size, node->is_signed) : value;
    case NODE_UNARY:
        value = number_of(printing, node->operands[0]);
        value.bits = *node->text == '-'   ? -value.bits
                     : *node->text == '~' ? ~value.bits
                     : *node->text == '!' ? !value.bits
                                          : value.bits;
        return value;
    case NODE_EXPECT:
        return number_of(printing, node->operands[0]);
    case NODE_BINARY:
        return calculate(printing, node);
    default:
        return fail(printing);
    }
}

/* NULL at the end of a table. */
static const char *name_in(const struct trace_node *pair)
{
    bool has_name = pair && pair->kind == NODE_PAIR && pair->operands[1] &&
                    pair->operands[1]->kind == NODE_STRING;
    return has_name ? pair->operands[1]->text : NULL;
}

/* An entry whose value is not known matches nothing, so the number is printed. */
static bool key_of(const struct printing *printing, const struct trace_node *pair, uint64_t *key)
{
    struct printing trial = {printing->record};
    *key = number_of(&trial, pair->operands[0]).bits;
    return !trial.failed;
}

static void put_flags(struct printing *printing, const struct trace_node *value)
{
    uint64_t left = number_of(printing, value).bits;
    if (!value->next || value->next->kind != NODE_STRING) {
        fail(printing);
        return;
    }
    const char *separator = "";
    for (const struct trace_node *pair = value->next->next; left && name_in(pair);
         pair = pair->next) {
        uint64_t mask;
        if (!key_of(printing, pair, &mask) || !mask || (left & mask) != mask)
            continue;
        buffer_printf(printing->out, "%s%s", separator, name_in(pair));
        separator = value->next->text;
        left &= ~mask;
    }
    if (left)
        buffer_printf(printing->out, "%s0x%" PRIx64, separator, left);
}

static void put_symbol(struct printing *printing, const struct trace_node *value)
{
    uint64_t wanted = number_of(printing, value).bits;
    const struct trace_node *pair = value->next;
    uint64_t key;
    while (name_in(pair) && !(key_of(printing, pair, &key) && key == wanted))
        pair = pair->next;
    if (name_in(pair))
        buffer_put_text(printing->out, name_in(pair));
    else
        buffer_printf(printing->out, "0x%" PRIx64, wanted);
}

static void put_bytes(struct printing *printing, const struct trace_node *array, uint64_t count,
                      const char *separator)
{
    struct cursor contents = contents_of(printing, array);
    printing->failed |= count > contents.size;
    for (size_t i = 0; i < MIN(count, contents.size); i++)
        buffer_printf(printing->out, "%s%02x", i ? separator : "", contents.data[i]);
}

static void put_string(struct printing *printing, const struct trace_node *node)
{
    const struct trace_node *first = node ? node->operands[0] : NULL;
    if (!node) {
        fail(printing);
    } else if (node->kind == NODE_STRING) {
        buffer_put_text(printing->out, node->text);
    } else if (node->kind == NODE_FLAGS) {
        put_flags(printing, first);
    } else if (node->kind == NODE_SYMBOL) {
        put_symbol(printing, first);
    } else if (node->kind == NODE_HEX || node->kind == NODE_HEX_STRING) {
        put_bytes(printing, first, number_of(printing, first->next).bits,
                  node->kind == NODE_HEX ? " " : "");
    } else if (node->kind == NODE_CAST) {
        put_string(printing, chosen(printing, first));
    } else if (node->kind == NODE_FIELD && !trace_field_is_number(node->field)) {
        struct cursor text = contents_of(printing, node);
        if (text.size)
            buffer_put(printing->out, text.data, strnlen((const char *)text.data, text.size));
    } else {
        /* A pointer to one of the kernel's own strings. */
        buffer_printf(printing->out, "%" PRIx64, number_of(printing, node).bits);
    }
}

/* `kind` is what follows %p. */
static void put_pointer(struct printing *printing, const struct trace_node *node, const char *kind)
{
    bool is_short = !strcmp(kind, "I4");
    if (is_short || !strcmp(kind, "I6c")) {
        struct cursor address = contents_of(printing, node);
        char text[INET6_ADDRSTRLEN];
        if (address.size >= (is_short ? sizeof(struct in_addr) : sizeof(struct in6_addr)) &&
            inet_ntop(is_short ? AF_INET : AF_INET6, address.data, text, sizeof(text)))
            buffer_put_text(printing->out, text);
        else
            fail(printing);
    } else if (!strcmp(kind, "M")) {
        put_bytes(printing, node, MAC_ADDRESS_SIZE, ":");
    } else if (strchr("sSfFKx", *kind)) {
        uint64_t address = number_of(printing, node).bits;
        buffer_printf(printing->out, address || *kind ? "0x%" PRIx64 : "(nil)", address);
    } else {
        fail(printing);
    }
}

static void put_integer(struct printing *printing, const struct trace_node *node,
                        const struct conversion *how, char letter)
{
    bool is_signed = letter == 'd' || letter == 'i';
    uint64_t bits = narrowed(number_of(printing, node).bits, how->size, is_signed).bits;
    bool is_negative = is_signed && (int64_t)bits < 0;
    const char *prefix = is_negative                   ? "-"
                         : is_signed                   ? (how->has_plus    ? "+"
                                                          : how->has_space ? " "
                                                                           : "")
                         : !how->is_alternate || !bits ? ""
                         : letter == 'x'               ? "0x"
                         : letter == 'X'               ? "0X"
                         : letter == 'o'               ? "0"
                                                       : "";
    int digits = how->has_zeros && !how->is_left && how->precision < 0
                     ? MAX(how->width - (int)strlen(prefix), 1)
                     : how->precision;
    buffer_printf(printing->out,
                  letter == 'x'   ? "%s%.*" PRIx64
                  : letter == 'X' ? "%s%.*" PRIX64
                  : letter == 'o' ? "%s%.*" PRIo64
                                  : "%s%.*" PRIu64,
                  prefix, digits, is_negative ? -bits : bits);
}

static const struct trace_node *take_argument(struct printing *printing)
{
    const struct trace_node *node = printing->argument;
    printing->argument = node ? node->next : NULL;
    return chosen(printing, node);
}

static int take_width(struct printing *printing, const char **at)
{
    uint64_t width = 0;
    if (**at == '*') {
        width = number_of(printing, take_argument(printing)).bits;
        ++*at;
    }
    for (; isdigit((unsigned char)**at); ++*at)
        width = MIN(width, MAX_TEXT_SIZE) * 10 + (**at - '0');
    return (int)MIN(width, MAX_TEXT_SIZE);
}

static struct conversion take_conversion(struct printing *printing, const char **at)
{
    size_t count = strspn(*at, "-0#+ ");
    struct conversion how = {memchr(*at, '-', count), memchr(*at, '0', count),
                             memchr(*at, '#', count), memchr(*at, '+', count),
                             memchr(*at, ' ', count), .precision = -1,
                             .size = sizeof(int32_t)};
    *at += count;
    how.width = take_width(printing, at);
    if (**at == '.') {
        ++*at;
        how.precision = take_width(printing, at);
    }
    for (; **at && strchr("hlLzZjt", **at); ++*at)
        how.size = **at == 'h' ? MAX(how.size / 2, 1U) : sizeof(uint64_t);
    printing->failed |= how.width > MAX_WIDTH;
    return how;
}

static void pad(struct buffer *out, size_t start, const struct conversion *how)
{
    size_t length = out->size - start;
    if (length >= (size_t)how->width || !buffer_reserve(out, how->width))
        return;
    uint8_t *text = out->data + start;
    size_t missing = how->width - length;
    if (!how->is_left)
        memmove(text + missing, text, length);
    memset(how->is_left ? text + length : text, ' ', missing);
    out->size += missing;
}

/* Returns the rest of the format. */
static const char *convert(struct printing *printing, const char *at)
{
    struct conversion how = take_conversion(printing, &at);
    const struct trace_node *node = take_argument(printing);
    struct buffer *out = printing->out;
    size_t start = out->size;
    char letter = *at;
    at += letter != '\0';
    if (letter == 's') {
        put_string(printing, node);
        if (how.precision >= 0)
            out->size = MIN(out->size, start + how.precision);
    } else if (letter == 'c') {
        uint8_t character = number_of(printing, node).bits;
        buffer_put(out, &character, character != 0);
    } else if (letter == 'p') {
        char kind[8] = {0};
        for (size_t i = 0; i < sizeof(kind) - 1 && isalnum((unsigned char)*at); i++)
            kind[i] = *at++;
        put_pointer(printing, node, kind);
    } else if (letter && strchr("diuxXo", letter)) {
        put_integer(printing, node, &how, letter);
    } else {
        fail(printing);
    }
    pad(out, start, &how);
    return at;
}

bool trace_text_print(const struct trace_node *format, struct bytes record, struct buffer *text)
{
    struct printing printing = {record, text, format->next};
    text->size = 0;
    for (const char *at = format->text; *at && !printing.failed;) {
        if (*at != '%' || *++at == '%')
            buffer_put_u8(text, *at++);
        else
            at = convert(&printing, at);
        printing.failed |= text->size > MAX_TEXT_SIZE;
    }
    while (text->size && text->data[text->size - 1] == '\n')
        text->size--;
    return !printing.failed;
}
