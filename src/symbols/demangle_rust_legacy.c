#include "symbols/demangle_rust.h"

#include "base/text.h"

#define HASH_SIZE 17 /* "h" and 16 digits */

bool put_code_point(struct buffer *out, uint64_t code)
{
    if (!code || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return false;
    unsigned extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_put_u8(out, (extra ? 0xff80 >> extra : 0) | code >> 6 * extra);
    while (extra--)
        buffer_put_u8(out, 0x80 | (code >> 6 * extra & 0x3f));
    return true;
}

/* Gives the length of the escape that starts `text`, or 0. */
static size_t put_escape(const char *text, struct buffer *out)
{
    static const char *const escapes[] = {"@$SP$", "*$BP$", "&$RF$", "<$LT$",
                                          ">$GT$", "($LP$", ")$RP$", ",$C$"};
    for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
        if (starts_with(text, escapes[i] + 1)) {
            buffer_put_u8(out, escapes[i][0]);
            return strlen(escapes[i] + 1);
        }
    }
    char *end;
    if (text[1] != 'u' || !put_code_point(out, strtoul(text + 2, &end, 16)) || *end != '$')
        return 0;
    return end + 1 - text;
}

static bool put_component(const char *text, const char *end, struct buffer *out)
{
    text += starts_with(text, "_$");
    for (size_t step; text < end; text += step) {
        if (*text == '$') {
            if (!(step = put_escape(text, out)))
                return false;
        } else if (starts_with(text, "..")) {
            buffer_put_text(out, "::");
            step = 2;
        } else {
            buffer_put_u8(out, *text);
            step = 1;
        }
    }
    return text == end;
}

bool demangle_rust_legacy(const char *name, struct buffer *out)
{
    if (*name++ != 'N')
        return false;
    while (*name >= '1' && *name <= '9') {
        char *text;
        size_t size = strtoul(name, &text, 10);
        if (strnlen(text, size) < size)
            return false;
        name = text + size;
        if (*name == 'E')
            return out->size && size == HASH_SIZE && text[0] == 'h' &&
                   strspn(text + 1, "0123456789abcdef") == HASH_SIZE - 1 &&
                   (!name[1] || name[1] == '.');
        if (out->size)
            buffer_put_text(out, "::");
        if (!put_component(text, name, out))
            return false;
    }
    return false;
}
