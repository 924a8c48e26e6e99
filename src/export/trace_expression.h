/*
 * The C expressions of a tracepoint's "print fmt". They come from a recording, so they are parsed
 * here with bounds on everything; libtraceevent trusts its formats and records.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "model/tracepoint.h"

enum trace_node_kind {
    NODE_UNKNOWN, /* a variable or an enumerator, whose value only the kernel knows */
    NODE_NUMBER,
    NODE_STRING,
    NODE_FIELD,
    NODE_LENGTH, /* of a field */
    NODE_ELEMENT,
    NODE_CAST,
    NODE_UNARY,
    NODE_BINARY,
    NODE_CHOICE,
    NODE_EXPECT,
    NODE_PAIR, /* {value, name} */
    NODE_FLAGS,
    NODE_SYMBOL,
    NODE_HEX,
    NODE_HEX_STRING,
};

struct trace_node {
    enum trace_node_kind kind;
    struct trace_node *operands[3];
    struct trace_node *next; /* in a list of arguments */
    const char *text;        /* of a string or an operator */
    const struct trace_field *field;
    uint64_t number;
    unsigned size; /* of a cast's type */
    bool is_signed;
    unsigned height;
};

/*
 * The format string, with its arguments after it, in `arena`. NULL if the tracepoint has none, or
 * one that is not understood.
 */
const struct trace_node *trace_expressions_parse(const struct tracepoint *tracepoint,
                                                 struct arena *arena);
