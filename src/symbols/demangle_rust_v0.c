/* Follows the grammar in the rustc book's chapter "v0 Symbol Format". */
#include <inttypes.h>

#include "base/cursor.h"
#include "symbols/demangle.h"
#include "symbols/demangle_rust.h"

#define MAX_DEPTH 256
#define MAX_STEPS (1 << 18)
#define MAX_PUNYCODE_LENGTH 256

struct parser {
    struct cursor in;
    struct buffer *out;
    unsigned muted; /* inside a part that is parsed but not shown */
    unsigned depth, steps;
    uint64_t bound_lifetimes;
};

struct identifier {
    const char *text;
    size_t size;
    bool is_punycode;
};

typedef void production(struct parser *parser);
static production type, constant, type_path, value_path;

static char peek(const struct parser *parser)
{
    return cursor_left(&parser->in) ? (char)parser->in.data[parser->in.position] : '\0';
}

static bool eat(struct parser *parser, char expected)
{
    return peek(parser) == expected && cursor_u8(&parser->in);
}

static void put(struct parser *parser, const char *text)
{
    if (!parser->muted)
        buffer_put_text(parser->out, text);
}

static void put_number(struct parser *parser, uint64_t number)
{
    if (!parser->muted)
        buffer_printf(parser->out, "%" PRIu64, number);
}

/* All recursion goes through here, which bounds its depth, its time and its output. */
static void descend(struct parser *parser, production *parse)
{
    if (parser->depth >= MAX_DEPTH || ++parser->steps > MAX_STEPS ||
        parser->out->size > MAX_DEMANGLED_SIZE)
        cursor_fail(&parser->in);
    if (parser->in.failed)
        return;
    parser->depth++;
    parse(parser);
    parser->depth--;
}

/* Items up to an "E"; gives their number. */
static size_t list(struct parser *parser, production *item, const char *separator)
{
    size_t count = 0;
    for (; !parser->in.failed && !eat(parser, 'E'); count++) {
        put(parser, count ? separator : "");
        descend(parser, item);
    }
    return count;
}

static uint64_t base_62(struct parser *parser)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (eat(parser, '_'))
        return 0;
    uint64_t value = 0;
    while (!parser->in.failed && !eat(parser, '_')) {
        const char *digit = strchr(digits, cursor_u8(&parser->in) ?: '!');
        if (digit)
            value = value * 62 + (digit - digits);
        else
            cursor_fail(&parser->in);
    }
    return value + 1;
}

static uint64_t optional_number(struct parser *parser, char tag)
{
    return eat(parser, tag) ? base_62(parser) + 1 : 0;
}

/* Follows the reference after a "B", and gives the place to return to. */
static size_t follow_reference(struct parser *parser)
{
    size_t tag = parser->in.position - 1;
    uint64_t target = base_62(parser);
    size_t after = parser->in.position;
    if (target >= tag)
        cursor_fail(&parser->in);
    cursor_seek(&parser->in, target);
    return after;
}

static void back_reference(struct parser *parser, production *parse)
{
    size_t after = follow_reference(parser);
    if (!parser->muted)
        descend(parser, parse);
    cursor_seek(&parser->in, after);
}

static struct identifier identifier(struct parser *parser)
{
    struct identifier name = {.is_punycode = eat(parser, 'u')};
    if (peek(parser) < '0' || peek(parser) > '9')
        cursor_fail(&parser->in);
    if (!eat(parser, '0'))
        while (peek(parser) >= '0' && peek(parser) <= '9')
            name.size = name.size * 10 + (cursor_u8(&parser->in) - '0');
    eat(parser, '_');
    name.text = (const char *)cursor_take(&parser->in, name.size);
    return name.text ? name : (struct identifier){.text = ""};
}

/* One of RFC 3492's numbers of variable length; UINT32_MAX if it is malformed. */
static uint64_t punycode_delta(struct cursor *in, uint64_t bias)
{
    for (uint64_t delta = 0, weight = 1, k = 36; weight < UINT32_MAX; k += 36) {
        uint8_t letter = cursor_u8(in);
        uint64_t digit = letter >= 'a' ? letter - 'a' : (uint8_t)(letter - '0') + 26;
        uint64_t threshold = k <= bias ? 1 : MIN(k - bias, 26);
        if (digit >= 36)
            break;
        delta += digit * weight;
        if (digit < threshold)
            return MIN(delta, UINT32_MAX);
        weight *= 36 - threshold;
    }
    return UINT32_MAX;
}

static bool put_punycode(struct buffer *out, struct identifier name)
{
    uint64_t codes[MAX_PUNYCODE_LENGTH], code = 128, bias = 72, place = 0, damping = 700;
    const char *divider = memrchr(name.text, '_', name.size);
    size_t count = divider ? (size_t)(divider - name.text) : 0;
    if (name.size >= MAX_PUNYCODE_LENGTH)
        return false;
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)name.text[i];
    struct cursor in = cursor_over(name.text, name.size);
    for (cursor_seek(&in, divider ? count + 1 : 0); cursor_left(&in); damping = 2) {
        uint64_t delta = punycode_delta(&in, bias);
        if (delta == UINT32_MAX)
            return false;
        count++;
        code += (place + delta) / count;
        place = (place + delta) % count;
        memmove(&codes[place + 1], &codes[place], (count - 1 - place) * sizeof(*codes));
        codes[place++] = code;
        delta /= damping;
        delta += delta / count;
        for (bias = 0; delta > 455; bias += 36)
            delta /= 35;
        bias += 36 * delta / (delta + 38);
    }
    for (size_t i = 0; i < count; i++)
        if (!put_code_point(out, codes[i]))
            return false;
    return true;
}

static void put_identifier(struct parser *parser, struct identifier name)
{
    if (parser->muted)
        return;
    if (!name.is_punycode)
        buffer_put(parser->out, name.text, name.size);
    else if (!put_punycode(parser->out, name))
        cursor_fail(&parser->in);
}

static void put_lifetime(struct parser *parser, uint64_t index)
{
    uint64_t level = parser->bound_lifetimes - index;
    if (index > parser->bound_lifetimes)
        cursor_fail(&parser->in);
    put(parser, (char[]){'\'', (char)(index && level < 26 ? 'a' + level : '_'), '\0'});
    if (index && level >= 26)
        put_number(parser, level);
}

static void generic_argument(struct parser *parser)
{
    if (eat(parser, 'L'))
        put_lifetime(parser, base_62(parser));
    else
        descend(parser, eat(parser, 'K') ? constant : type);
}

static void nested_path(struct parser *parser, production *parent)
{
    char space = (char)cursor_u8(&parser->in);
    descend(parser, parent);
    uint64_t number = optional_number(parser, 's');
    struct identifier name = identifier(parser);
    bool is_special = space >= 'A' && space <= 'Z';
    if (is_special) {
        put(parser, "::{");
        put(parser, space == 'C' ? "closure" : space == 'S' ? "shim" : (char[]){space, '\0'});
    }
    put(parser, !name.size ? "" : is_special ? ":" : "::");
    put_identifier(parser, name);
    if (is_special) {
        put(parser, "#");
        put_number(parser, number);
        put(parser, "}");
    }
}

static void path(struct parser *parser, production *self)
{
    char tag = (char)cursor_u8(&parser->in);
    if (tag == 'C') {
        optional_number(parser, 's');
        put_identifier(parser, identifier(parser));
    } else if (tag == 'N') {
        nested_path(parser, self);
    } else if (tag == 'M' || tag == 'X' || tag == 'Y') {
        if (tag != 'Y') { /* where the impl block stands */
            optional_number(parser, 's');
            parser->muted++;
            descend(parser, type_path);
            parser->muted--;
        }
        put(parser, "<");
        descend(parser, type);
        if (tag != 'M') {
            put(parser, " as ");
            descend(parser, type_path);
        }
        put(parser, ">");
    } else if (tag == 'I') {
        descend(parser, self);
        put(parser, self == value_path ? "::<" : "<");
        list(parser, generic_argument, ", ");
        put(parser, ">");
    } else if (tag == 'B') {
        back_reference(parser, self);
    } else {
        cursor_fail(&parser->in);
    }
}

static void type_path(struct parser *parser)
{
    path(parser, type_path);
}

static void value_path(struct parser *parser)
{
    path(parser, value_path);
}

/* Parses something that may start with "for<'a>". */
static void with_binder(struct parser *parser, production *parse)
{
    uint64_t count = optional_number(parser, 'G'), outer = parser->bound_lifetimes;
    if (count > MAX_DEPTH)
        cursor_fail(&parser->in);
    for (uint64_t i = 0; i < count && !parser->in.failed; i++) {
        put(parser, i ? ", " : "for<");
        parser->bound_lifetimes++;
        put_lifetime(parser, 1);
    }
    put(parser, count ? "> " : "");
    descend(parser, parse);
    parser->bound_lifetimes = outer;
}

static void signature(struct parser *parser)
{
    put(parser, eat(parser, 'U') ? "unsafe " : "");
    if (eat(parser, 'K')) {
        struct identifier abi = eat(parser, 'C') ? (struct identifier){"C", 1} : identifier(parser);
        put(parser, "extern \"");
        for (size_t i = 0; i < abi.size; i++)
            put(parser, (char[]){(char)(abi.text[i] == '_' ? '-' : abi.text[i]), '\0'});
        put(parser, "\" ");
    }
    put(parser, "fn(");
    list(parser, type, ", ");
    put(parser, ")");
    if (!eat(parser, 'u')) {
        put(parser, " -> ");
        descend(parser, type);
    }
}

static void dynamic_trait(struct parser *parser)
{
    descend(parser, type_path);
    /* Associated types join the trait's own arguments, if it has any. */
    struct buffer *out = parser->out;
    while (eat(parser, 'p')) {
        bool has_arguments = !parser->muted && out->size && out->data[out->size - 1] == '>';
        out->size -= has_arguments;
        put(parser, has_arguments ? ", " : "<");
        put_identifier(parser, identifier(parser));
        put(parser, " = ");
        descend(parser, eat(parser, 'K') ? constant : type);
        put(parser, ">");
    }
}

static void dynamic_traits(struct parser *parser)
{
    list(parser, dynamic_trait, " + ");
}

static void tuple(struct parser *parser, production *item)
{
    put(parser, "(");
    put(parser, list(parser, item, ", ") == 1 ? ",)" : ")");
}

static void type(struct parser *parser)
{
    static const char *const basic[26] = {"i8",   "bool",  "char",  "f64", "str", "f32", NULL,
                                          "u8",   "isize", "usize", NULL,  "i32", "u32", "i128",
                                          "u128", "_",     NULL,    NULL,  "i16", "u16", "()",
                                          "...",  NULL,    "i64",   "u64", "!"};
    char tag = peek(parser);
    uint64_t lifetime;
    if (tag >= 'a' && tag <= 'z' && basic[tag - 'a'] && eat(parser, tag)) {
        put(parser, basic[tag - 'a']);
    } else if (eat(parser, 'R') || eat(parser, 'Q')) {
        put(parser, "&");
        if (eat(parser, 'L') && (lifetime = base_62(parser))) {
            put_lifetime(parser, lifetime);
            put(parser, " ");
        }
        put(parser, tag == 'Q' ? "mut " : "");
        descend(parser, type);
    } else if (eat(parser, 'P') || eat(parser, 'O')) {
        put(parser, tag == 'P' ? "*const " : "*mut ");
        descend(parser, type);
    } else if (eat(parser, 'A') || eat(parser, 'S')) {
        put(parser, "[");
        descend(parser, type);
        if (tag == 'A') {
            put(parser, "; ");
            descend(parser, constant);
        }
        put(parser, "]");
    } else if (eat(parser, 'T')) {
        tuple(parser, type);
    } else if (eat(parser, 'F')) {
        with_binder(parser, signature);
    } else if (eat(parser, 'D')) {
        put(parser, "dyn ");
        with_binder(parser, dynamic_traits);
        if (eat(parser, 'L') && (lifetime = base_62(parser))) {
            put(parser, " + ");
            put_lifetime(parser, lifetime);
        }
    } else if (eat(parser, 'B')) {
        back_reference(parser, type);
    } else {
        descend(parser, type_path);
    }
}

/* Integers, bool and char, which are all that stable Rust allows. */
static void constant(struct parser *parser)
{
    char tag = (char)cursor_u8(&parser->in);
    if (tag == 'B') {
        back_reference(parser, constant);
        return;
    }
    if (tag == 'p') {
        put(parser, "_");
        return;
    }
    put(parser, eat(parser, 'n') ? "-" : "");
    const char *digits = (const char *)parser->in.data + parser->in.position;
    size_t count = strspn(digits, "0123456789abcdef");
    cursor_take(&parser->in, count);
    if (!tag || !strchr("abchijlmnostxy", tag) || !eat(parser, '_')) {
        cursor_fail(&parser->in);
        return;
    }
    uint64_t value = strtoull(digits, NULL, 16);
    if (parser->muted)
        return;
    if (count > 16)
        buffer_printf(parser->out, "0x%.*s", (int)count, digits);
    else if (tag == 'b')
        put(parser, value ? "true" : "false");
    else if (tag == 'c' && value >= ' ' && value < 0x7f)
        buffer_printf(parser->out, "'%s%c'", value == '\'' || value == '\\' ? "\\" : "",
                      (int)value);
    else if (tag == 'c')
        buffer_printf(parser->out, "'\\u{%" PRIx64 "}'", value);
    else
        put_number(parser, value);
}

bool demangle_rust_v0(const char *name, struct buffer *out)
{
    /* After a dot or dollar comes a suffix of LLVM's or the linker's. */
    struct parser parser = {.in = cursor_over(name, strcspn(name, ".$")), .out = out};
    descend(&parser, value_path);
    parser.muted++;
    if (cursor_left(&parser.in))
        descend(&parser, type_path); /* the crate that made this instance */
    return !parser.in.failed && !cursor_left(&parser.in);
}
