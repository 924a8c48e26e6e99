/* Spells a tracepoint's record as the kernel and perf do. */
#pragma once

#include "export/trace_expression.h"

/*
 * Replaces the contents of `text`, which is not escaped. `format` is from trace_expressions_parse.
 * False if the record cannot be printed in full that way.
 */
bool trace_text_print(const struct trace_node *format, struct bytes record, struct buffer *text);
