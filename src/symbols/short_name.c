#include "symbols/short_name.h"

#include <ctype.h>

#include "base/text.h"

#define ANONYMOUS "(anonymous namespace)"
#define MAX_NESTING 16

struct span {
    const char *at, *end;
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}

/* The length of "operator<<", "operator()" or "operator unsigned int" at `at`, or 0. */
static size_t operator_length(const char *name, const char *at)
{
    if (!starts_with(at, "operator") || (at > name && is_word_byte(at[-1])) || is_word_byte(at[8]))
        return 0;
    const char *symbol = at + 8;
    if (starts_with(symbol, "()") || starts_with(symbol, "[]"))
        return 10;
    if (*symbol == ' ' || *symbol == '"')
        return 8 + strcspn(symbol, "(<");
    size_t length = strspn(symbol, "<>=!+-*/%&|^~,");
    /* In "operator==<T>" the last of them opens the arguments. */
    if (length > 1 && symbol[length - 1] == '<' && symbol[length] != '(' && symbol[length] != ' ' &&
        symbol[length])
        length--;
    return 8 + length;
}

/* Just past the bracket that closes the one at `at`, or NULL. */
static const char *skip_group(const char *at, const char *end)
{
    const char *start = at;
    for (size_t angles = 0, others = 0, length; at < end; at++) {
        if (*at == 'o' && (length = operator_length(start, at)))
            at += length - 1;
        else if (strchr("([{", *at))
            others++;
        else if (strchr(")]}", *at) && others)
            others--;
        else if (*at == '<' && !others)
            angles++;
        else if (*at == '>' && !others && angles && at[-1] != '-')
            angles--;
        if (!angles && !others)
            return at + 1;
    }
    return NULL;
}

static bool put_shortened(struct buffer *out, struct span text, unsigned nesting);

/* Rust's "<Type<T> as Trait>" becomes "Type". */
static bool put_self_type(struct buffer *out, struct span text, unsigned nesting)
{
    for (const char *at = text.at; at && at < text.end;) {
        if (starts_with(at, " as "))
            text.end = at;
        else if (starts_with(at, " for "))
            text.at = at += 5;
        else
            at = strchr("<([{", *at) ? skip_group(at, text.end) : at + 1;
    }
    if (text.at && text.at < text.end && (*text.at == '(' || *text.at == '[')) {
        buffer_put(out, text.at, text.end - text.at);
        return true;
    }
    return nesting < MAX_NESTING && put_shortened(out, text, nesting + 1);
}

static const char *skip_qualifiers(const char *at, const char *end)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &", " noexcept"};
    for (size_t i = 0; i < ARRAY_SIZE(qualifiers); i++)
        if (at + strlen(qualifiers[i]) <= end && starts_with(at, qualifiers[i]))
            at += strlen(qualifiers[i]);
    return at;
}

/* Handles the group that `text` starts with. Gives the place to go on from, or NULL. */
static const char *put_group(struct buffer *out, size_t start, struct span text, unsigned nesting)
{
    const char *at = text.at, *after = skip_group(at, text.end);
    if (!after)
        return NULL;
    bool follows_colons = out->size >= start + 2 && out->data[out->size - 1] == ':';
    if (*at == '<' && (out->size == start || starts_with(at, "<impl ")))
        return put_self_type(out, (struct span){at + 1, after - 1}, nesting) ? after : NULL;
    if (*at == '<' && follows_colons) {
        out->size -= 2;
    } else if (starts_with(at, "{lambda(")) {
        const char *number = skip_group(at + 7, after) ?: after - 1;
        buffer_printf(out, "{lambda%.*s", (int)(after - number), number);
    } else if (*at == '{' || starts_with(at, ANONYMOUS) ||
               (*at == '[' && !starts_with(at, "[abi:"))) {
        buffer_put(out, at, after - at);
    } else if (*at == '(') {
        after = skip_qualifiers(after, text.end);
        return starts_with(after, " [clone ") ? text.end : after;
    }
    return after;
}

static bool put_shortened(struct buffer *out, struct span text, unsigned nesting)
{
    size_t start = out->size, length;
    for (const char *at = text.at; at < text.end;) {
        if ((length = operator_length(text.at, at))) {
            buffer_put(out, at, MIN(length, (size_t)(text.end - at)));
            at += length;
            at += at < text.end && starts_with(at, " <");
        } else if (strchr("<([{", *at)) {
            if (!(at = put_group(out, start, (struct span){at, text.end}, nesting)))
                return false;
        } else if (*at++ == ' ') {
            out->size = start; /* that was the return type */
        } else {
            buffer_put_u8(out, at[-1]);
        }
    }
    return out->size > start;
}

/* Java's, JavaScript's and Go's names have brackets and spaces too, and mean other things by them.
 */
static bool is_demangled(const char *name)
{
    size_t plain = strcspn(name, "<(");
    const char *colon = memchr(name, ':', plain);
    if (memchr(name, '.', plain) || (colon && colon[1] != ':' && !strstr(name, "[abi:")))
        return false;
    return name[plain] && !strstr(name, "thunk to ");
}

void put_short_name(struct buffer *out, const char *name)
{
    size_t start = out->size;
    const char *end = name + strlen(name) - (ends_with(name, "@plt") ? 4 : 0);
    if (is_demangled(name) && put_shortened(out, (struct span){name, end}, 0)) {
        buffer_put_text(out, end);
    } else {
        out->size = start;
        buffer_put_text(out, name);
    }
}
