#include "events/function_name.h"

#include <ctype.h>

#include "base/text.h"

#define ANONYMOUS "(anonymous namespace)::"

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* Keeps the brackets and commas in the names of operators from counting as such. */
static size_t plain_token_length(const char *text)
{
    static const char *const operators[] = {"()", "[]", "<=>", "<<=", ">>=", "->*", "<<",
                                            ">>", "<=", ">=",  "->",  "<",   ">"};
    size_t length = 0;
    while (is_word_character(text[length]))
        length++;
    if (length != strlen("operator") || !starts_with(text, "operator"))
        return length ? length : starts_with(text, "->") ? 2 : 1;
    for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
        if (starts_with(text + length, operators[i]))
            return length + strlen(operators[i]);
    return length + (starts_with(text + length, ",(") || text[length] == ' ');
}

size_t name_token_length(const char *text)
{
    size_t length = 0, depth = 0;
    do {
        if (strchr("(<[{", text[length]))
            depth++;
        else if (depth && strchr(")>]}", text[length]))
            depth--;
        length += plain_token_length(text + length);
    } while (depth && text[length]);
    return length;
}

/* A bracket that more scopes follow, as in "f(int)::{lambda()#1}" or "main.(*T).f", is not it. */
static bool starts_parameters(const char *at)
{
    const char *after = at + name_token_length(at);
    return *at == '(' && *after != '.' &&
           !starts_with(after + (starts_with(after, " const") ? 6 : 0), "::");
}

const char *name_core(const char *name, size_t *length)
{
    const char *start = name, *at = name;
    for (; *at && !starts_parameters(at); at += name_token_length(at))
        if (*at == ' ' && at[1] != '<')
            start = at + 1;
    if (!*at)
        start = name;
    *length = at - start;
    return start;
}

static bool matches_from(const char *typed, const char *name)
{
    for (const char *start = name;;) {
        typed += strspn(typed, " ");
        name += strspn(name, " ");
        if (!*name || (!*typed && starts_parameters(name)))
            return !*typed;
        if (!*typed && name > start && memchr(start, ')', name - start) &&
            !name[strspn(name, "constvolatile& ")])
            return true;
        if (*typed == *name && (!starts_with(name, ANONYMOUS) || starts_with(typed, "(anon"))) {
            typed++;
            name++;
        } else if (starts_with(name, ANONYMOUS)) {
            name += strlen(ANONYMOUS);
        } else if (name > start && (*name == '<' || *name == '[') &&
                   (name[-1] == ' ' || name[-1] == ']' || is_word_character(name[-1])) &&
                   !(name - start >= 8 && starts_with(name - 8, "operator"))) {
            name += name_token_length(name);
        } else {
            return false;
        }
    }
}

bool name_matches(const char *typed, const char *name)
{
    size_t length;
    const char *core = name_core(name, &length);
    return matches_from(typed, core) || (core != name && matches_from(typed, name));
}
