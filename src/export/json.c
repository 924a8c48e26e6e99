#include "export/json.h"

#include "base/text.h"

static const char digits[] = "0123456789abcdef";

static inline void put_in_base(struct buffer *out, uint64_t number, unsigned base)
{
    char text[20], *start = text + sizeof(text);
    do
        *--start = digits[number % base];
    while (number /= base);
    buffer_put(out, start, text + sizeof(text) - start);
}

void put_decimal(struct buffer *out, uint64_t number)
{
    put_in_base(out, number, 10);
}

void put_hexadecimal(struct buffer *out, uint64_t number)
{
    put_in_base(out, number, 16);
}

static bool is_plain(char character)
{
    return (uint8_t)character >= ' ' && (uint8_t)character <= '~' && character != '"' &&
           character != '\\';
}

void put_json_string(struct buffer *out, const char *text)
{
    buffer_put_u8(out, '"');
    while (*text) {
        size_t length = 0;
        uint32_t code_point;
        while (is_plain(text[length]))
            length++;
        if (length)
            buffer_put(out, text, length);
        else if (!(length = utf8_length(text, &code_point)))
            buffer_printf(out, "\\\\x%02x", (uint8_t)*text);
        else if (is_control(code_point))
            buffer_printf(out, "\\u%04x", code_point);
        else
            buffer_printf(out, "%s%.*s", length == 1 ? "\\" : "", (int)length, text);
        text += MAX(length, 1);
    }
    buffer_put_u8(out, '"');
}

void json_key(struct json *json, const char *key)
{
    if (json->wants_comma)
        buffer_put_u8(json->out, ',');
    json->wants_comma = true;
    if (key) {
        put_json_string(json->out, key);
        buffer_put_u8(json->out, ':');
    }
}

void json_open(struct json *json, const char *key, char bracket)
{
    json_key(json, key);
    buffer_put_u8(json->out, bracket);
    json->wants_comma = false;
}

void json_close(struct json *json, char bracket)
{
    buffer_put_u8(json->out, bracket);
    json->wants_comma = true;
}

void json_end_line(struct json *json)
{
    buffer_put_u8(json->out, '\n');
    json->wants_comma = false;
}

void json_text(struct json *json, const char *key, const char *text)
{
    json_key(json, key);
    if (text)
        put_json_string(json->out, text);
    else
        buffer_put_text(json->out, "null");
}

void json_count(struct json *json, const char *key, uint64_t number)
{
    json_key(json, key);
    put_decimal(json->out, number);
}

void json_integer(struct json *json, const char *key, int64_t number)
{
    json_key(json, key);
    if (number < 0)
        buffer_put_u8(json->out, '-');
    put_decimal(json->out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void json_real(struct json *json, const char *key, double number)
{
    /* Not with %f, whose decimal point follows the locale of a program that uses the library. */
    double size = number < 0 ? -number : number;
    uint64_t scaled = size < 1e15 ? (uint64_t)(size * 1e4 + 0.5) : UINT64_MAX;
    json_key(json, key);
    buffer_put_text(json->out, number < 0 && scaled ? "-" : "");
    put_decimal(json->out, scaled / 10000);
    buffer_printf(json->out, ".%04u", (unsigned)(scaled % 10000));
}

void json_flag(struct json *json, const char *key, bool value)
{
    json_key(json, key);
    buffer_put_text(json->out, value ? "true" : "false");
}

void json_address(struct json *json, const char *key, uint64_t address)
{
    json_key(json, key);
    buffer_put_text(json->out, "\"0x");
    put_hexadecimal(json->out, address);
    buffer_put_u8(json->out, '"');
}

void json_bytes(struct json *json, const char *key, struct bytes bytes)
{
    json_key(json, key);
    buffer_put_u8(json->out, '"');
    for (size_t i = 0; i < bytes.size; i++)
        buffer_put(json->out, (char[]){digits[bytes.data[i] >> 4], digits[bytes.data[i] & 15]}, 2);
    buffer_put_u8(json->out, '"');
}
