/* The options of every command that looks up names. */
#pragma once

#include "cli/command.h"
#include "symbols/symbolizer.h"

struct symbol_options {
    enum symbol_policy policy;
    word_list keep_patterns;
    const char *symfs, *kallsyms, *vmlinux;
    bool use_debuginfod;
};

/* Fills a struct symbol_options: {"Names", symbol_option_specs, offsetof(.., symbols)}. */
extern const struct option_spec symbol_option_specs[];

/* Both borrow from `options`, and report to the terminal. The caller adds what it alone knows. */
struct binary_set_options symbol_options_for_binaries(const struct symbol_options *options);
struct symbolizer_options symbol_options_for_symbolizer(const struct symbol_options *options);
