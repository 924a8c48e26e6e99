/* Rust's two schemes, without the hashes that tell crates and instances apart. */
#pragma once

#include "base/buffer.h"

/* Both take what follows "_Z" or "_R", append to an empty buffer, and say if it was well formed. */
bool demangle_rust_legacy(const char *name, struct buffer *out);
bool demangle_rust_v0(const char *name, struct buffer *out);

/* Appends UTF-8; false if `code` is no character. */
bool put_code_point(struct buffer *out, uint64_t code);
