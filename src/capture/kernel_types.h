/*
 * The kernel's BTF is megabytes, and reading and searching it is a quarter of a recorder's start.
 * This keeps an excerpt for each boot, which gives libbpf the same offsets.
 */
#pragma once

#include "base/macros.h"

/*
 * A descriptor of raw BTF with the kernel's structs that have a namesake in a BPF object file; or
 * -1, and libbpf then reads the whole.
 */
int kernel_types_open(struct bytes object_file);
