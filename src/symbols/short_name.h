#pragma once

#include "base/buffer.h"

/*
 * Appends a demangled C++ or Rust name without its return type, template arguments, parameters and
 * qualifiers: "std::vector::push_back". Other names stay as they are.
 */
void put_short_name(struct buffer *out, const char *name);
