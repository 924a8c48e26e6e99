/* Writes JSON without white space, and places the commas. `key` is NULL outside an object. */
#pragma once

#include "base/buffer.h"

struct json {
    struct buffer *out;
    bool wants_comma;
};

/* `bracket` is one of { [ or } ]. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
/* After the outermost value; another may follow. */
void json_end_line(struct json *json);

/* Starts a value that the caller appends to `out`. */
void json_key(struct json *json, const char *key);
/* NULL is null. */
void json_text(struct json *json, const char *key, const char *text);
void json_count(struct json *json, const char *key, uint64_t number);
void json_integer(struct json *json, const char *key, int64_t number);
/* With four decimals. */
void json_real(struct json *json, const char *key, double number);
void json_flag(struct json *json, const char *key, bool value);
/* As a string, "0x1f00", since many readers round numbers above 2^53. */
void json_address(struct json *json, const char *key, uint64_t address);
/* As a string of two hexadecimal digits a byte. */
void json_bytes(struct json *json, const char *key, struct bytes bytes);

/* In quotes, with control characters escaped. A byte that is not UTF-8 becomes the text \xNN. */
void put_json_string(struct buffer *out, const char *text);
/* Much faster than buffer_printf. */
void put_decimal(struct buffer *out, uint64_t number);
void put_hexadecimal(struct buffer *out, uint64_t number);
