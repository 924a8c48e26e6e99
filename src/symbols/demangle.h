#pragma once

#include "base/buffer.h"

/* A few bytes of mangling can stand for any amount of text. */
#define MAX_DEMANGLED_SIZE (64 << 10)

/*
 * The C++ or Rust name behind a symbol, written over `scratch`; `name` itself if it is neither,
 * is malformed or would be too long. Check `scratch` to learn of a lack of memory.
 */
const char *demangle(const char *name, struct buffer *scratch);
