#include "cli/symbol_options.h"

#include "cli/messages.h"

static struct usp_error *set_policy(void *field, const char *text)
{
    int index;
    TRY(parse_choice(text, symbol_policy_names, &index));
    *(enum symbol_policy *)field = index;
    return NULL;
}

#define FIELD(name) offsetof(struct symbol_options, name)

const struct option_spec symbol_option_specs[] = {
    {0, "symbols", "WHOSE",
     "names to store: all (the default); kernel, which leaves out user functions, source paths "
     "and arguments; or none",
     set_policy, FIELD(policy)},
    {0, "keep-symbols", "GLOB", "store the names of matching binaries all the same, as in 'libc.*'",
     add_word, FIELD(keep_patterns)},
    {0, "symfs", "FOLDER", "look for binaries and debug files under this folder too", set_text,
     FIELD(symfs)},
    {0, "kallsyms", "FILE", "take kernel names from this copy of /proc/kallsyms", set_text,
     FIELD(kallsyms)},
    {0, "vmlinux", "FILE", "take kernel names, inlined functions and lines from this image",
     set_text, FIELD(vmlinux)},
    {0, "debuginfod", NULL, "download missing debug files from the servers in DEBUGINFOD_URLS",
     set_flag, FIELD(use_debuginfod)},
    {0},
};

struct binary_set_options symbol_options_for_binaries(const struct symbol_options *options)
{
    return (struct binary_set_options){
        .symfs = options->symfs,
        .use_debuginfod = options->use_debuginfod,
        .observer = &terminal_observer,
    };
}

struct symbolizer_options symbol_options_for_symbolizer(const struct symbol_options *options)
{
    return (struct symbolizer_options){
        .policy = options->policy,
        .keep_patterns = options->keep_patterns.items,
        .keep_pattern_count = options->keep_patterns.count,
        .kallsyms = options->kallsyms,
        .vmlinux = options->vmlinux,
        .observer = &terminal_observer,
    };
}
